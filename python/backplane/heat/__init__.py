"""The heat equation, c du/dt = div(k grad u) + q, on a grid of cells. docs/heat.md gives the scheme."""

from backplane.heat._problem import Boundary, Convection, Event, Fixed, Flux, Problem
from backplane.heat._solver import Outcome, Solver, simulate

__all__ = ["Boundary", "Convection", "Event", "Fixed", "Flux", "Outcome", "Problem", "Solver", "simulate"]

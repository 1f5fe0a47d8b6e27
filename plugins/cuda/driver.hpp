// The driver and its cards, before any of them has a context.
#pragma once

#include <backplane/plugin.h>

#include <backplane/plugin/diagnostics.hpp>

namespace backplane::cuda {

/// Starts the driver. With no usable card, throws BP_UNAVAILABLE and says why.
int count_cards();

void describe_card(int index, bp_device_info& info);

/// Throws BP_UNAVAILABLE if this build has no code for the card, and warns if it has only PTX.
void require_code_for_card(int index);

/// Reports why there is no card, or each kind of card that lacks machine code. Returns whether there is one.
bool examine_driver(const plugin::Examination& examination);

}  // namespace backplane::cuda

/* A library that a plugin needs. */
int stand_in(void) { return 0; }

#ifdef OPENMP
int omp_get_max_threads(void) { return 1; }
#endif

/* Between the program backplane-probe and libbackplane. */
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C. */
typedef struct backplane_probe_listener {
  void (*variable)(const char* name);
  void (*folder)(const char* path);
} backplane_probe_listener;
/* NOLINTEND(modernize-*, readability-identifier-naming) */

/* The words are the depth, the patience in seconds, the backend's name, its file, and the operations to rank
 * its devices for. Fills in `listener`, and returns the exit status. */
int backplane_probe(int count, char** words, backplane_probe_listener* listener);

#ifdef __cplusplus
}
#endif

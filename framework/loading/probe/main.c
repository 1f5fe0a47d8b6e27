/* backplane-probe: the process in which libbackplane tries a plugin. It links nothing of Backplane's and has
 * no RUNPATH, so it works wherever it is put. Its arguments are the libraries to open, libbackplane last,
 * then "--" and the request.
 *
 * It also stands between the plugin and two functions of the C library. The variables that a driver reads
 * and the folders that it lists are what its answer depends on, and this learns them with no list by vendor.
 */
#define _GNU_SOURCE /* NOLINT(readability-identifier-naming) */
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "entry.h"

static backplane_probe_listener listener;

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's names are reserved. */
/* A sanitizer's runtime may call this before it is ready to check anything. */
__attribute__((no_sanitize("address", "thread", "undefined"))) char* getenv(const char* name) {
  if (listener.variable) listener.variable(name);
  for (char** entry = environ; entry && *entry; ++entry) {
    size_t same = 0;
    while (name[same] != '\0' && name[same] == (*entry)[same]) ++same;
    if (name[same] == '\0' && (*entry)[same] == '=') return *entry + same + 1;
  }
  return NULL;
}

/* This program is never set-user-ID. */
char* secure_getenv(const char* name) { return getenv(name); }

DIR* opendir(const char* path) {
  if (listener.folder) listener.folder(path);
  const int descriptor = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return NULL;
  DIR* folder = fdopendir(descriptor);
  if (!folder) close(descriptor);
  return folder;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

#ifdef __SANITIZE_ADDRESS__
/* A plugin's crash must stay a signal, and its driver's leaks are not ours to find. */
const char* __asan_default_options(void) { return "detect_leaks=0:handle_segv=0"; }
#endif

int main(int count, char** words) {
  void* library = NULL;
  int next = 1;
  while (next < count && strcmp(words[next], "--") != 0)
    library = dlopen(words[next++], RTLD_LAZY | RTLD_GLOBAL);

  void* symbol = library && next < count ? dlsym(library, "backplane_probe") : NULL;
  if (!symbol) {
    fputs("This program is started by libbackplane. Run `backplane doctor`.\n", stderr);
    return 2;
  }
  /* POSIX allows this cast, and ISO C does not. */
  __typeof__(&backplane_probe) probe = __extension__(__typeof__(&backplane_probe)) symbol;
  return probe(count - next - 1, words + next + 1, &listener);
}

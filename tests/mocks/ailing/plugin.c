/* A plugin that behaves as its file is called. "crash-count" crashes while counting devices, and so on for
 * crash, hang, babble and quit with load, count, open and exit. It has a GPU that outranks all and declines
 * all. "mixed" is like a loader of drivers: it has a processor that "auto" never takes, and a GPU for each
 * file in the folder AILING_CARDS. "cards" has only those GPUs. Each stage is logged to AILING_LOG. */
#define _GNU_SOURCE /* NOLINT(readability-identifier-naming) */
#include <backplane/plugin/diagnostics.h>
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const bp_host* services;

static int is(const char* word) {
  Dl_info self;
  return dladdr((const void*)&services, &self) && strstr(strrchr(self.dli_fname, '/'), word) != NULL;
}

static void reach(const char* stage) {
  const char* path = getenv("AILING_LOG");
  FILE* log = path ? fopen(path, "a") : NULL;
  if (log) {
    fprintf(log, "%s%s\n", program_invocation_short_name, stage);
    fclose(log);
  }
  if (!is(stage)) return;
  fputs("the flux is reversed", stderr);
  if (is("crash")) raise(SIGSEGV);
  if (is("quit")) _exit(0);
  if (is("slow")) usleep(300000);
  while (is("babble")) puts("still here");
  while (is("hang")) pause();
}

__attribute__((constructor)) static void on_load(void) { reach("-load"); }
__attribute__((destructor)) static void on_unload(void) { reach("-exit"); }

static bp_status fail(bp_status status, const char* message, bp_error* error) {
  snprintf(error->message, error->capacity, "%s", message);
  return status;
}

static int count_cards(void) {
  const char* path = getenv("AILING_CARDS");
  DIR* folder = path ? opendir(path) : NULL;
  if (!folder) return 0;
  int count = 0;
  for (const struct dirent* entry = readdir(folder); entry; entry = readdir(folder))
    count += entry->d_name[0] != '.';
  closedir(folder);
  return count;
}

static bp_status count_devices(int32_t* count, bp_error* error) {
  reach("-count");
  if (is("warning")) services->log(BP_LOG_WARNING, "the fan is loud");
  *count = is("cards") || is("mixed") ? count_cards() + is("mixed") : 1;
  return *count > 0 ? BP_OK : fail(BP_UNAVAILABLE, "no card\nis plugged in", error);
}

static int is_processor(int32_t index) { return is("mixed") && index == 0; }

static bp_status describe_device(int32_t index, bp_device_info* info, bp_error* error) {
  (void)error;
  info->kind = is_processor(index) ? BP_DEVICE_CPU : BP_DEVICE_GPU;
  return BP_OK;
}

static int32_t priority(int32_t index, const char* operation) {
  (void)operation;
  return is_processor(index) || is("modest") ? BP_PRIORITY_NEVER : BP_PRIORITY_TUNED_GPU;
}

static bp_status open_device(const bp_open_request* request, bp_device* device, bp_error* error) {
  (void)request;
  reach("-open");
  *device = (bp_device)&services;
  return is("busy") ? fail(BP_UNAVAILABLE, "another program has the card", error) : BP_OK;
}

static void close_device(bp_device device) { (void)device; }

static bp_status supports(bp_device device, const bp_operation* operation, bp_error* error) {
  (void)device, (void)operation;
  return fail(BP_UNSUPPORTED, "declines everything", error);
}

static bp_status examine(const bp_examination* examination, bp_error* error) {
  (void)error;
  examination->report(examination->context, BP_SEVERITY_WARNING, "dust", "the card is dusty", "blow on it");
  return BP_OK;
}

static const void* find_table(bp_device device, const char* name) {
  static const bp_diagnostics_table diagnostics = {sizeof diagnostics, examine};
  if (!device && !is("offering")) abort();
  return is("dusty") && strcmp(name, BP_DIAGNOSTICS_TABLE) == 0 ? &diagnostics : NULL;
}

/* For what only follows an operation that was accepted. */
#define NEVER_CALLED(field) .field = (__typeof__(((bp_plugin*)0)->field))(void (*)(void))abort

const bp_plugin* backplane_plugin(const bp_host* host) {
  static const bp_plugin table = {.struct_size = sizeof table,
                                  .contract_version = BP_CONTRACT_VERSION,
                                  .count_devices = count_devices,
                                  .describe_device = describe_device,
                                  .priority = priority,
                                  .open_device = open_device,
                                  .close_device = close_device,
                                  .supports = supports,
                                  .find_table = find_table,
                                  NEVER_CALLED(allocate),
                                  NEVER_CALLED(release_buffer),
                                  NEVER_CALLED(upload),
                                  NEVER_CALLED(download),
                                  NEVER_CALLED(prepare),
                                  NEVER_CALLED(execute),
                                  NEVER_CALLED(release_plan)};
  services = host;
  if (is("offering")) services->log(BP_LOG_DEBUG, BP_DIAGNOSTICS_NEED_NO_DEVICE);
  return &table;
}

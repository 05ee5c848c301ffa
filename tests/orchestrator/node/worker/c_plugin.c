/* A plug-in in plain C. A macro picks a fault for it to have. */
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "tasks/plugin_abi.h"

#ifndef NO_ENTRY
static void process_id(canopy_context* context) {
  char text[32];
  const canopy_value value = {text, (size_t)snprintf(text, sizeof(text), "%d", getpid())};
  context->set_output(context, &value, NULL, NULL);
}

static void misshapen(canopy_context* context) {
  const int64_t shape[] = {2, 3};
  const canopy_value value = {"four", 4, CANOPY_F32, 2, shape};
  context->set_output(context, &value, NULL, NULL);
}

const canopy_plugin* canopy_plugin_entry(void) {
  static const char* const classes[] = {"gpu", "cpu", NULL};
  static canopy_kind kinds[] = {
      {.name = "misshapen", .run = misshapen},
      {.name = "worker_id", .run = process_id},
      {"node_id", process_id, NULL, CANOPY_ON_THREAD | CANOPY_HAS_EFFECTS, 7, classes, 1000, 20}};
  static canopy_plugin plugin = {CANOPY_PLUGIN_ABI, kinds, 3};
#if defined(WRONG_VERSION)
  plugin.abi = 99;
#elif defined(BAD_NAME)
  kinds[1].name = "two words";
#elif defined(CRASH_AT_LOAD)
  prctl(PR_SET_DUMPABLE, 0);
  raise(SIGSEGV);
#endif
  return &plugin;
}
#endif

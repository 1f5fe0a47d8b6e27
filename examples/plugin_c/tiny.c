/* A whole backend in C: heat in f32 on an insulated grid of one material, in the host's memory. */
#include <backplane/plugin.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct bp_plan_handle { /* the contract leaves it to the plugin */
  size_t u, result;     /* their places among the operands */
  float weights[3];
};

static bp_status fail(bp_error* error, bp_status status, const char* what, const char* name) {
  snprintf(error->message, error->capacity, "%s %s", what, name);
  return status;
}

/* Declining all that it does not know is what keeps a plugin right when operations grow. */
static bp_status accept(const bp_operation* operation, struct bp_plan_handle* plan, bp_error* error) {
  if (strcmp(operation->name, "heat") != 0) return fail(error, BP_UNSUPPORTED, "has no", operation->name);
  for (size_t i = 0; i < operation->attribute_count; ++i) {
    const bp_attribute* given = operation->attributes[i];
    if (strcmp(given->name, "weights") != 0) return fail(error, BP_UNSUPPORTED, "takes no", given->name);
    for (int axis = 0; axis < 3; ++axis) plan->weights[axis] = (float)((const double*)given->values)[axis];
  }
  for (size_t i = 0; i < operation->operand_count; ++i) {
    const bp_operand* given = operation->operands[i];
    const uint32_t known = BP_OPERAND_OUTPUT | BP_OPERAND_CONSTANT | BP_OPERAND_OPEN_STRIDES;
    const int is_u = strcmp(given->name, "u") == 0;
    if (!is_u && strcmp(given->name, "result") != 0)
      return fail(error, BP_UNSUPPORTED, "takes no", given->name);
    if (given->flags & ~known) return fail(error, BP_UNSUPPORTED, "does not know a flag of", given->name);
    if (given->tensor->type != BP_F32) return fail(error, BP_UNSUPPORTED, "needs f32 for", given->name);
    *(is_u ? &plan->u : &plan->result) = i;
  }
  return BP_OK;
}

static bp_status supports(bp_device device, const bp_operation* operation, bp_error* error) {
  return accept(operation, &(struct bp_plan_handle){0}, error);
}

static bp_status prepare(bp_device device, const bp_operation* operation, bp_plan_info* info, bp_plan* plan,
                         bp_error* error) {
  struct bp_plan_handle accepted = {0};
  const bp_status status = accept(operation, &accepted, error);
  if (status != BP_OK) return status;
  *plan = malloc(sizeof accepted);
  if (!*plan) return fail(error, BP_OUT_OF_MEMORY, "no memory for", "a plan");
  **plan = accepted;
  const int64_t* n = operation->operands[accepted.u]->tensor->extents;
  info->workspace_bytes = (size_t)(n[0] * n[1] * n[2]) * sizeof(float);
  info->properties->set(info->properties->context, "implementation", "plain loops in C");
  return BP_OK;
}

static float* cell(const bp_tensor* grid, const int64_t at[3]) {
  const int64_t* strides = grid->strides;
  return (float*)((char*)grid->buffer + grid->offset) + at[0] * strides[0] + at[1] * strides[1] +
         at[2] * strides[2];
}

static void step(const float weights[3], const bp_tensor* from, const bp_tensor* to) {
  const int64_t* n = from->extents;
  for (int64_t i = 0; i < n[0] * n[1] * n[2]; ++i) {
    const int64_t at[3] = {i / n[2] / n[1], i / n[2] % n[1], i % n[2]};
    const float* u = cell(from, at);
    float flow = 0;
    for (int axis = 0; axis < 3; ++axis) {
      if (at[axis] > 0) flow += weights[axis] * (u[-from->strides[axis]] - *u);
      if (at[axis] + 1 < n[axis]) flow += weights[axis] * (u[from->strides[axis]] - *u);
    }
    *cell(to, at) = *u + flow;
  }
}

static bp_status execute(bp_device device, bp_plan plan, const bp_execution* call, bp_error* error) {
  const bp_tensor* from = call->tensors[plan->u];
  const int64_t* n = from->extents;
  const bp_tensor spare = {.buffer = call->workspace,
                           .offset = call->workspace_offset,
                           .extents = {n[0], n[1], n[2]},
                           .strides = {n[1] * n[2], n[2], 1}};
  for (int64_t left = call->steps; left > 0; --left) { /* by turns, so that the last step writes the result */
    const bp_tensor* to = left % 2 == 1 ? call->tensors[plan->result] : &spare;
    step(plan->weights, from, to);
    from = to;
  }
  return BP_OK;
}

static void release_plan(bp_device device, bp_plan plan) { free(plan); }

static bp_status allocate(bp_device device, size_t bytes, bp_buffer* buffer, bp_error* error) {
  *buffer = malloc(bytes);
  return *buffer ? BP_OK : fail(error, BP_OUT_OF_MEMORY, "no memory for", "a buffer");
}
static void release_buffer(bp_device device, bp_buffer buffer) { free(buffer); }
static bp_status upload(bp_device device, bp_buffer to, size_t offset, const void* from, size_t bytes,
                        bp_error* error) {
  memcpy((char*)to + offset, from, bytes);
  return BP_OK;
}
static bp_status download(bp_device device, void* to, bp_buffer from, size_t offset, size_t bytes,
                          bp_error* error) {
  memcpy(to, (char*)from + offset, bytes);
  return BP_OK;
}

static bp_status count_devices(int32_t* count, bp_error* error) {
  *count = 1;
  return BP_OK;
}
static bp_status describe_device(int32_t index, bp_device_info* info, bp_error* error) {
  info->alignment = _Alignof(max_align_t); /* as malloc gives */
  return BP_OK;
}
static int32_t priority(int32_t index, const char* operation) { return BP_PRIORITY_LAST_RESORT; }
static bp_status open_device(const bp_open_request* request, bp_device* device, bp_error* error) {
  if (request->option_count > 0)
    return fail(error, BP_UNSUPPORTED, "has no option", request->options[0]->name);
  request->properties->set(request->properties->context, "threads", "1");
  *device = NULL; /* it has no state */
  return BP_OK;
}
static void close_device(bp_device device) {}

const bp_plugin* backplane_plugin(const bp_host* host) {
  /* The queue's functions stay null, since every call finishes its work. */
  static const bp_plugin table = {
      sizeof table, BP_CONTRACT_VERSION, count_devices, describe_device, priority, open_device, close_device,
      allocate,     release_buffer,      upload,        download,        supports, prepare,     execute,
      release_plan};
  return &table;
}

/* A stand-in for libnvidia-ml.so.1. Each fact is a file in the folder STATE, so a test can change it at any time:
 * "count", and for GPU 0 "0.name", "0.busy", "0.memory" and "0.lost". A missing file makes the call fail. */
#include <stdio.h>
#include <stdlib.h>

enum { SUCCESS = 0, NOT_SUPPORTED = 3, DRIVER_NOT_LOADED = 9, GPU_IS_LOST = 15 };

typedef struct { unsigned gpu, memory; } utilisation;
typedef struct { unsigned long long total, free, used; } memory;
typedef const int *device;

static const int indexes[] = {0, 1, 2, 3, 4, 5, 6, 7};

static int text(device d, const char *fact, char *out, unsigned size) {
  char path[4096];
  if (d) snprintf(path, sizeof path, "%s/%d.%s", STATE, *d, fact);
  else snprintf(path, sizeof path, "%s/%s", STATE, fact);
  FILE *file = fopen(path, "r");
  if (!file) return NOT_SUPPORTED;
  out[fread(out, 1, size - 1, file)] = 0;
  fclose(file);
  return SUCCESS;
}

static int number(device d, const char *fact, unsigned long long *out) {
  char digits[32] = "";
  int result = text(d, fact, digits, sizeof digits);
  *out = strtoull(digits, NULL, 10);
  return result;
}

const char *nvmlErrorString(int result) {
  switch (result) {
  case NOT_SUPPORTED: return "Not Supported";
  case DRIVER_NOT_LOADED: return "Driver Not Loaded";
  case GPU_IS_LOST: return "GPU is lost";
  }
  return "Unknown Error";
}

int nvmlInit_v2(void) {
  unsigned long long count;
  return number(NULL, "count", &count) == SUCCESS ? SUCCESS : DRIVER_NOT_LOADED;
}

int nvmlDeviceGetCount_v2(unsigned *out) {
  unsigned long long count;
  int result = number(NULL, "count", &count);
  *out = count;
  return result;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, device *out) {
  unsigned long long lost;
  *out = &indexes[index];
  return number(*out, "lost", &lost) == SUCCESS ? GPU_IS_LOST : SUCCESS;
}

int nvmlDeviceGetUUID(device d, char *out, unsigned size) {
  snprintf(out, size, "GPU-%d0c0ffee", *d);
  return SUCCESS;
}

int nvmlDeviceGetName(device d, char *out, unsigned size) { return text(d, "name", out, size); }

int nvmlDeviceGetUtilizationRates(device d, utilisation *out) {
  unsigned long long busy;
  if (number(d, "lost", &busy) == SUCCESS) return GPU_IS_LOST;
  int result = number(d, "busy", &busy);
  *out = (utilisation){.gpu = busy};
  return result;
}

int nvmlDeviceGetMemoryInfo(device d, memory *out) { return number(d, "memory", &out->used); }

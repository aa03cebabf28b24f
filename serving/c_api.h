/* Runs an export or an ONNX file, from C or any language that can call it. See docs/c-api.md.

   No exception leaves these functions. One that fails gives NULL, and belfry_last_error() tells
   why. Any number of threads may use one model at once. */
#ifndef BELFRY_SERVING_C_API_H_
#define BELFRY_SERVING_C_API_H_

/* NOLINTBEGIN: this is C. */
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct BelfryModel BelfryModel;
typedef struct BelfryResults BelfryResults;

typedef struct BelfryTensor {
  const char* name;  /* belfry_run() ignores those of its inputs. */
  const char* dtype; /* "f32", "f64", "i32", "i64" or "u8" */
  int32_t rank;
  const int64_t* shape; /* In a description, -1 stands for any size. */
  const void* data;     /* Dense and row-major. NULL in a description. */
} BelfryTensor;

/* `device` is as in "gpu:0", or NULL for the CPU. `threads` is for each call; 0 chooses. */
BelfryModel* belfry_load(const char* path, const char* device, int32_t threads);
void belfry_free_model(BelfryModel* model);

/* These live as long as the model. Past the last one, or for an unknown note, they give NULL. */
const BelfryTensor* belfry_input(const BelfryModel* model, int32_t index);
const BelfryTensor* belfry_output(const BelfryModel* model, int32_t index);
const char* belfry_note(const BelfryModel* model, const char* name);

/* Takes a tensor for each input, in their order. */
BelfryResults* belfry_run(const BelfryModel* model, const BelfryTensor* inputs, int32_t count);
/* One for each output, which lives as long as the results. */
const BelfryTensor* belfry_result(const BelfryResults* results, int32_t index);
void belfry_free_results(BelfryResults* results);

/* Of the calling thread, until it fails again. */
const char* belfry_last_error(void);

#ifdef __cplusplus
}
#endif
/* NOLINTEND */

#endif /* BELFRY_SERVING_C_API_H_ */

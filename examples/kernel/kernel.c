/* One step of RMSProp and of AdaGrad in float32, in place, as a training loop would call them. */
#include <math.h>
#include <stddef.h>

void rmsprop_step(size_t n, float *x, const float *g, float *r, float lr, float rho, float eps) {
    for (size_t i = 0; i < n; i++) {
        r[i] = rho * r[i] + (1 - rho) * g[i] * g[i];
        x[i] -= lr * g[i] / (sqrtf(r[i]) + eps);
    }
}

void adagrad_step(size_t n, float *x, const float *g, float *sum, float lr, float eps) {
    for (size_t i = 0; i < n; i++) {
        sum[i] += g[i] * g[i];
        x[i] -= lr * g[i] / (sqrtf(sum[i]) + eps);
    }
}

/* A planted fault: the length is rounded up to whole blocks of 8, with no mask on the last one.
   Every value inside the arrays is right. */
void rmsprop_unmasked(size_t n, float *x, const float *g, float *r, float lr, float rho, float eps) {
    rmsprop_step((n + 7) / 8 * 8, x, g, r, lr, rho, eps);
}

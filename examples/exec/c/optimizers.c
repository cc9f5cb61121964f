/* RMSProp, AdaGrad and Adam in float32, behind the smallest server of the rmsproof protocol.
 *
 *     cc -O2 examples/exec/c/optimizers.c -lm -o optimizers
 *     rmsproof check --exec ./optimizers
 */
#define _POSIX_C_SOURCE 200809L
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* ---- The code under test */

static void rmsprop(size_t n, float *x, const float *g, float *r, float lr, float rho, float eps) {
    for (size_t i = 0; i < n; i++) {
        r[i] = rho * r[i] + (1 - rho) * g[i] * g[i];
        x[i] -= lr * g[i] / (sqrtf(r[i]) + eps);
    }
}

static void adagrad(size_t n, float *x, const float *g, float *r, float lr, float eps) {
    for (size_t i = 0; i < n; i++) {
        r[i] += g[i] * g[i];
        x[i] -= lr * g[i] / (sqrtf(r[i]) + eps);
    }
}

/* Round t counts from 1. */
static void adam(size_t n, float *x, const float *g, float *m, float *v, size_t t, float lr,
                 float beta1, float beta2, float eps) {
    float weight1 = 1 - powf(beta1, t), weight2 = 1 - powf(beta2, t);
    for (size_t i = 0; i < n; i++) {
        m[i] = beta1 * m[i] + (1 - beta1) * g[i];
        v[i] = beta2 * v[i] + (1 - beta2) * g[i] * g[i];
        x[i] -= lr * (m[i] / weight1) / (sqrtf(v[i] / weight2) + eps);
    }
}

/* ---- The protocol. Requests are compact, so a search for a key is all the parsing needed. */

/* The numbers under a key, flattened, and how many there are. */
static size_t numbers(const char *line, const char *key, float **values) {
    const char *p = strstr(line, key);
    size_t count = 0;
    if (!(*values = calloc(strlen(line) / 2, sizeof(float)))) abort();
    if (!p) return 0;
    for (p += strlen(key); !strchr("\"}", *p);) {
        char *end;
        float value = strtod(p, &end);
        if (end > p) (*values)[count++] = value, p = end;
        else p++;
    }
    return count;
}

static void print_rows(const float *values, size_t rows, size_t n) {
    printf("[");
    for (size_t t = 0; t < rows; t++) {
        printf(t ? ",[" : "[");
        for (size_t i = 0; i < n; i++, values++)
            printf(isfinite(*values) ? "%s%.17g" : "%s\"%g\"", i ? "," : "", *values);
        printf("]");
    }
    printf("]");
}

static void answer(const char *line) {
    float *x0, *r0, *grads, *lr, *rho, *beta1, *beta2, *eps;
    size_t n = numbers(line, "\"x\":", &x0), size = numbers(line, "\"grads\":", &grads);
    size_t rounds = n ? size / n : 0;
    numbers(line, "\"accumulator\":", &r0); /* zeros, if there is none */
    numbers(line, "\"lr\":", &lr), numbers(line, "\"rho\":", &rho), numbers(line, "\"eps\":", &eps);
    numbers(line, "\"beta1\":", &beta1), numbers(line, "\"beta2\":", &beta2);

    /* Row t is the state after round t. */
    float *x = malloc((size + n) * sizeof(float)), *r = malloc((size + n) * sizeof(float));
    float *m = calloc(n, sizeof(float));
    if (!x || !r || !m) abort();
    memcpy(x, x0, n * sizeof(float)), memcpy(r, r0, n * sizeof(float));
    int is_rmsprop = strstr(line, "\"algorithm\":\"rmsprop\"") != NULL;
    int is_adam = strstr(line, "\"algorithm\":\"adam\"") != NULL;
    for (size_t t = 0; t < rounds; t++) {
        float *xt = memcpy(x + (t + 1) * n, x + t * n, n * sizeof(float));
        float *rt = memcpy(r + (t + 1) * n, r + t * n, n * sizeof(float));
        if (is_rmsprop) rmsprop(n, xt, grads + t * n, rt, lr[t], *rho, *eps);
        else if (is_adam) adam(n, xt, grads + t * n, m, rt, t + 1, lr[t], *beta1, *beta2, *eps);
        else adagrad(n, xt, grads + t * n, rt, lr[t], *eps);
    }

    const char *id = strstr(line, "\"id\":\"") + 6;
    printf("{\"id\":\"%.*s\",\"tensors\":[{\"x\":", (int)strcspn(id, "\""), id);
    print_rows(x, rounds + 1, n);
    printf(",\"accumulator\":"), print_rows(r + n, rounds, n);
    printf(",\"grads\":"), print_rows(grads, rounds, n);
    puts("}]}");
    free(x0), free(r0), free(grads), free(lr), free(rho), free(beta1), free(beta2), free(eps);
    free(x), free(r), free(m);
}

#define CAN "{\"dtypes\":[\"float32\"],\"features\":[\"schedule\",\"accumulator\"]}"
#define ALGORITHMS "{\"rmsprop\":" CAN ",\"adagrad\":" CAN ",\"adam\":" CAN "}"

int main(void) {
    char *line = NULL;
    size_t capacity = 0;
    for (int greeted = 0; getline(&line, &capacity, stdin) > 0; greeted = 1) {
        if (greeted) answer(line);
        else puts("{\"protocol\":1,\"algorithms\":" ALGORITHMS "}");
        fflush(stdout);
    }
    free(line);
}

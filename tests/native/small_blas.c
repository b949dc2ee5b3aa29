// A BLAS of a few routines, with sizes of the type SIZE, which counts the calls of its dgemm.
#include <stdint.h>

int64_t gemm_calls;

void dgemm_(char *ta, char *tb, SIZE *m, SIZE *n, SIZE *k, double *alpha, double *a, SIZE *lda,
            double *b, SIZE *ldb, double *beta, double *c, SIZE *ldc) {
    __atomic_fetch_add(&gemm_calls, 1, __ATOMIC_RELAXED);
    for (SIZE j = 0; j < *n && *ta == 'N' && *tb == 'N'; j++)
        for (SIZE i = 0; i < *m; i++) {
            double sum = 0;
            for (SIZE p = 0; p < *k; p++) sum += a[i + p * *lda] * b[p + j * *ldb];
            c[i + j * *ldc] = *alpha * sum + (*beta ? *beta * c[i + j * *ldc] : 0);
        }
}

#ifndef WITHOUT_DDOT
double ddot_(SIZE *n, double *x, SIZE *incx, double *y, SIZE *incy) {
    double sum = 0;
    for (SIZE i = 0; i < *n; i++) sum += x[i * *incx] * y[i * *incy];
    return sum;
}
#endif

// These two give their results as f2c does.
double sdot_(SIZE *n, float *x, SIZE *incx, float *y, SIZE *incy) {
    double sum = 0;
    for (SIZE i = 0; i < *n; i++) sum += x[i * *incx] * y[i * *incy];
    return sum;
}

void zdotu_(double _Complex *sum, SIZE *n, double _Complex *x, SIZE *incx, double _Complex *y,
            SIZE *incy) {
    *sum = 0;
    for (SIZE i = 0; i < *n; i++) *sum += x[i * *incx] * y[i * *incy];
}

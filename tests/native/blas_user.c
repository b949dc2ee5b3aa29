// A library that uses small_blas.c, from OpenMP's threads too if it is built with those.
#include <stdint.h>

void dgemm_(char *, char *, SIZE *, SIZE *, SIZE *, double *, double *, SIZE *, double *, SIZE *,
            double *, double *, SIZE *);
double sdot_(SIZE *, float *, SIZE *, float *, SIZE *);
void zdotu_(double _Complex *, SIZE *, double _Complex *, SIZE *, double _Complex *, SIZE *);

// With sizes of 64 bits, this leading dimension is beyond 32, and a single column takes no step.
void by_column(int order, int depth, double *a, double *b, double *c) {
    SIZE m = order, n = 1, k = depth, far = sizeof(SIZE) == 8 ? (SIZE)(1ll << 32) : depth;
    dgemm_("N", "N", &m, &n, &k, &(double){1}, a, &m, b, &far, &(double){0}, c, &m);
}

void square_each(int count, int order, double *a, double *c) {
    SIZE n = order;
#pragma omp parallel for if (count > 1)
    for (int i = 0; i < count; i++) {
        double *own = a + i * n * n;
        dgemm_("N", "N", &n, &n, &n, &(double){1}, own, &n, own, &n, &(double){0}, c + i * n * n,
               &n);
    }
}

double sum_of_dots(void) {
    SIZE two = 2, one = 1;
    double _Complex z[] = {3, 4}, found;
    zdotu_(&found, &two, z, &one, z, &one);
    return (double)found + sdot_(&two, (float[]){1, 2}, &one, (float[]){1, 2}, &one);
}

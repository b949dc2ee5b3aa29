// Preloaded into LAPACK's testers, it stands in for their drivers as the patch does for SciPy's.
// At exit it says how many calls of each pysme computed.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "pysme_private.h"

#define SIX(x) x##0, x##1, x##2, x##3, x##4, x##5
#define ARGUMENTS SIX(a), SIX(b), SIX(c), SIX(d), e0, e1
#define PARAMETERS SIX(void *a), SIX(void *b), SIX(void *c), SIX(void *d), void *e0, void *e1

static _pysme_routine routines[_PYSME_FORTRAN_ROUTINES];
static long taken[_PYSME_FORTRAN_ROUTINES];

__attribute__((constructor)) static void begin(void) {
    for (int i = 0; i < _PYSME_FORTRAN_ROUTINES; i++) _pysme_fortran_routine(i, &routines[i]);
}

__attribute__((destructor)) static void end(void) {
    for (int i = 0; i < _PYSME_FORTRAN_ROUTINES; i++)
        if (taken[i]) fprintf(stderr, "%s %ld\n", routines[i].name, taken[i]);
}

static void call(const char *name, const char *symbol, PARAMETERS) {
    int i = 0;
    while (strcmp(routines[i].name, name)) i++;
    _pysme_arguments given = {.words = (const uintptr_t *)(void *[]){ARGUMENTS}};
    if (routines[i].function(&given) == _PYSME_SURE)
        taken[i]++;
    else
        ((void (*)(PARAMETERS))dlsym(RTLD_NEXT, symbol))(ARGUMENTS);
}

#define DRIVER(name)                                                                               \
    void name##_(PARAMETERS) { call(#name, #name "_", ARGUMENTS); }
#define OF_SQUARES(name) DRIVER(ssy##name) DRIVER(dsy##name) DRIVER(che##name) DRIVER(zhe##name)
#define OF_ANY(name) DRIVER(sge##name) DRIVER(dge##name) DRIVER(cge##name) DRIVER(zge##name)

// clang-format off
OF_SQUARES(ev) OF_SQUARES(evd) OF_SQUARES(evr) OF_SQUARES(evx)
OF_SQUARES(gv) OF_SQUARES(gvd) OF_SQUARES(gvx)
OF_ANY(sdd) OF_ANY(svd) OF_ANY(lsd)

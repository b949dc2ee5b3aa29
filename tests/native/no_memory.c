// Preloaded after libpysme_blas, it makes every request of libpysme's for scratch memory fail.
#include <stdint.h>

int64_t _pysme_ration_memory(int64_t grants, int64_t refusals);

__attribute__((constructor)) static void refuse_all(void) { _pysme_ration_memory(0, INT64_MAX); }

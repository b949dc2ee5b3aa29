// What NumPy would not take rightly through DLPack: bfloat16, and a tensor that has no memory.
#pragma once

#include "arrays.h"

namespace dlpack {

// DLPack's structures. An unversioned capsule begins with the tensor.
struct Tensor {
    void *data;
    int32_t device_type, device_id, dimensions;
    uint8_t type_code, bits;
    uint16_t lanes;
    int64_t *sizes, *strides;
    uint64_t byte_offset;
};

struct Versioned {
    uint32_t major, minor;
    void *context, *deleter;
    uint64_t flags;
    Tensor tensor;
};

constexpr uint8_t UNSIGNED = 1, BFLOAT = 4;

inline Tensor *tensor_in(const py::capsule &capsule) {
    Tensor *tensor = nullptr;
    if (PyCapsule_IsValid(capsule.ptr(), "dltensor")) tensor = capsule.get_pointer<Tensor>();
    if (PyCapsule_IsValid(capsule.ptr(), "dltensor_versioned")) {
        Versioned *versioned = capsule.get_pointer<Versioned>();
        if (versioned->major == 1) tensor = &versioned->tensor;
    }
    return tensor;
}

inline bool lacks_memory(const py::capsule &capsule) {
    const Tensor *tensor = tensor_in(capsule);
    return tensor && !tensor->data;
}

// If the capsule holds bfloat16, makes it say uint16 and returns true.
inline bool disguise_bfloat16(const py::capsule &capsule) {
    Tensor *tensor = tensor_in(capsule);
    if (!tensor || tensor->type_code != BFLOAT || tensor->bits != 16) return false;
    tensor->type_code = UNSIGNED;
    return true;
}

} // namespace dlpack

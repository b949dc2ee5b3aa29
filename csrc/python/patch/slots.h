// Redirects a loaded library's calls by changing the pointers through which it makes them: its
// table of imports, and its own tables of functions. Only data is written, never code.
#pragma once

#include <dlfcn.h>
#include <sys/mman.h>
#ifdef __APPLE__
#include <mach-o/loader.h>
#else
#include <link.h>
#endif

#include <map>
#include <vector>

#include "../arrays.h"

namespace slots {

struct Span {
    uintptr_t start, end;
    bool holds(uintptr_t address) const { return address >= start && address < end; }
};

// A library's initialised data, and the pages of it that the loader has since made read-only.
struct Data {
    std::vector<Span> spans;
    Span sealed = {};
};

inline uintptr_t page_bytes() { return uintptr_t(sysconf(_SC_PAGESIZE)); }
inline uintptr_t page_of(uintptr_t address) { return address & -page_bytes(); }

#ifdef __APPLE__
inline Data data_around(uintptr_t address) {
    Data data;
    Dl_info library;
    if (!dladdr(reinterpret_cast<void *>(address), &library)) return data;
    const auto header = static_cast<const mach_header_64 *>(library.dli_fbase);
    auto command = reinterpret_cast<const char *>(header + 1);
    uintptr_t slide = 0;
    for (uint32_t i = 0; i < header->ncmds; i++) {
        const auto segment = reinterpret_cast<const segment_command_64 *>(command);
        command += segment->cmdsize;
        if (segment->cmd != LC_SEGMENT_64) continue;
        if (!strcmp(segment->segname, SEG_TEXT)) slide = uintptr_t(header) - segment->vmaddr;
        if (!(segment->initprot & VM_PROT_WRITE)) continue;
        const uintptr_t start = slide + segment->vmaddr;
        data.spans.push_back({start, start + uintptr_t(segment->filesize)});
        if (segment->flags & SG_READ_ONLY) data.sealed = data.spans.back();
    }
    return data;
}
#else
inline Data data_around(uintptr_t address) {
    std::pair<uintptr_t, Data> search = {address, {}};
    const auto visit = [](dl_phdr_info *library, size_t, void *context) {
        auto &[wanted, found] = *static_cast<decltype(search) *>(context);
        Data data;
        bool is_wanted = false;
        for (int i = 0; i < library->dlpi_phnum; i++) {
            const ElfW(Phdr) &segment = library->dlpi_phdr[i];
            const uintptr_t start = library->dlpi_addr + segment.p_vaddr;
            if (segment.p_type == PT_GNU_RELRO)
                data.sealed = {page_of(start), page_of(start + segment.p_memsz)};
            if (segment.p_type != PT_LOAD) continue;
            const Span span = {start, start + segment.p_filesz};
            is_wanted |= span.holds(wanted);
            if ((segment.p_flags & (PF_W | PF_X)) == PF_W) data.spans.push_back(span);
        }
        if (is_wanted) found = data;
        return int(is_wanted);
    };
    dl_iterate_phdr(visit, &search);
    return search.second;
}
#endif

inline bool write(const Data &data, uintptr_t at, uintptr_t value) {
    void *page = reinterpret_cast<void *>(page_of(at));
    const bool is_sealed = data.sealed.holds(at);
    if (is_sealed && mprotect(page, page_bytes(), PROT_READ | PROT_WRITE) != 0) return false;
    __atomic_store_n(reinterpret_cast<uintptr_t *>(at), value, __ATOMIC_RELEASE);
    if (is_sealed) mprotect(page, page_bytes(), PROT_READ);
    return true;
}

// In the library that holds `address`, each pointer that is a key of `swaps` becomes its value.
// Returns how many there were.
inline int swap(uintptr_t address, const py::dict &swaps) {
    std::map<uintptr_t, uintptr_t> values;
    for (const auto [from, to] : swaps) values[from.cast<uintptr_t>()] = to.cast<uintptr_t>();
    const Data data = data_around(address);
    constexpr uintptr_t word = sizeof(uintptr_t);
    int count = 0;
    for (const Span span : data.spans)
        for (uintptr_t at = (span.start + word - 1) & -word; at + word <= span.end; at += word) {
            const auto found = values.find(*reinterpret_cast<const uintptr_t *>(at));
            if (found != values.end()) count += write(data, at, found->second);
        }
    return count;
}

} // namespace slots

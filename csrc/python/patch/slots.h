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
#include <string>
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
template <class Visit> void each_command(uintptr_t start, Visit visit) {
    const auto header = reinterpret_cast<const mach_header_64 *>(start);
    auto command = reinterpret_cast<const load_command *>(header + 1);
    for (uint32_t i = 0; i < header->ncmds; i++) {
        visit(command);
        command = reinterpret_cast<const load_command *>(uintptr_t(command) + command->cmdsize);
    }
}

inline std::string path_around(uintptr_t address) {
    Dl_info library;
    return dladdr(reinterpret_cast<void *>(address), &library) ? library.dli_fname : "";
}

inline Data data_around(uintptr_t address) {
    Data data;
    Dl_info library;
    if (!dladdr(reinterpret_cast<void *>(address), &library)) return data;
    uintptr_t slide = 0;
    each_command(uintptr_t(library.dli_fbase), [&](const load_command *command) {
        const auto segment = reinterpret_cast<const segment_command_64 *>(command);
        if (segment->cmd != LC_SEGMENT_64) return;
        if (!strcmp(segment->segname, SEG_TEXT))
            slide = uintptr_t(library.dli_fbase) - segment->vmaddr;
        if (!(segment->initprot & VM_PROT_WRITE)) return;
        const uintptr_t start = slide + segment->vmaddr;
        data.spans.push_back({start, start + uintptr_t(segment->filesize)});
        if (segment->flags & SG_READ_ONLY) data.sealed = data.spans.back();
    });
    return data;
}
#else
template <class Visit> void each_library(Visit visit) {
    dl_iterate_phdr([](dl_phdr_info *library, size_t,
                       void *own) { return (*static_cast<Visit *>(own))(*library), 0; },
                    &visit);
}

// Unlike dladdr, this does not search the library's symbols.
template <class Visit> void visit_library_around(uintptr_t address, Visit visit) {
    each_library([&](const dl_phdr_info &library) {
        for (int i = 0; i < library.dlpi_phnum; i++) {
            const ElfW(Phdr) &segment = library.dlpi_phdr[i];
            if (segment.p_type == PT_LOAD &&
                address - library.dlpi_addr - segment.p_vaddr < segment.p_filesz)
                visit(library);
        }
    });
}

inline std::string path_around(uintptr_t address) {
    std::string path;
    visit_library_around(address, [&](const dl_phdr_info &library) { path = library.dlpi_name; });
    return path;
}

inline Data data_around(uintptr_t address) {
    Data data;
    visit_library_around(address, [&](const dl_phdr_info &library) {
        for (int i = 0; i < library.dlpi_phnum; i++) {
            const ElfW(Phdr) &segment = library.dlpi_phdr[i];
            const uintptr_t start = library.dlpi_addr + segment.p_vaddr;
            if (segment.p_type == PT_GNU_RELRO)
                data.sealed = {page_of(start), page_of(start + segment.p_memsz)};
            if (segment.p_type == PT_LOAD && (segment.p_flags & (PF_W | PF_X)) == PF_W)
                data.spans.push_back({start, start + segment.p_filesz});
        }
    });
    return data;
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

// In the library that holds `address`, and in the writable `variables`, each pointer that is a key
// of `values` becomes its value. Returns how many there were.
inline int swap(uintptr_t address, const std::map<uintptr_t, uintptr_t> &values,
                const std::vector<uintptr_t> &variables) {
    if (values.empty()) return 0;
    Data data = data_around(address);
    constexpr uintptr_t word = sizeof(uintptr_t);
    for (const uintptr_t variable : variables) data.spans.push_back({variable, variable + word});
    const Span keys = {values.begin()->first, values.rbegin()->first + 1};
    int count = 0;
    for (const Span span : data.spans)
        for (uintptr_t at = (span.start + word - 1) & -word; at + word <= span.end; at += word) {
            const uintptr_t pointer = *reinterpret_cast<const uintptr_t *>(at);
            const auto found = keys.holds(pointer) ? values.find(pointer) : values.end();
            if (found != values.end()) count += write(data, at, found->second);
        }
    return count;
}

} // namespace slots

// The libraries that the process has loaded, and the functions that each calls by name.
#pragma once

#include <dlfcn.h>
#ifdef __APPLE__
#include <mach-o/dyld.h>
#include <mach-o/nlist.h>
#else
#include <link.h>
#endif

#include <set>
#include <string>
#include <string_view>

#include "slots.h"

namespace symbols {

// Where a library's first bytes lie, and its file.
using Libraries = std::map<uintptr_t, std::string>;

#ifdef __APPLE__
inline Libraries all_libraries() {
    Libraries found;
    for (uint32_t i = 0; i < _dyld_image_count(); i++)
        if (const char *name = _dyld_get_image_name(i))
            found[uintptr_t(_dyld_get_image_header(i))] = name;
    return found;
}

template <class Visit> void each_import(uintptr_t start, Visit visit) {
    uintptr_t slide = 0, tables = 0;
    const symtab_command *all = nullptr;
    slots::each_command(start, [&](const load_command *command) {
        const auto segment = reinterpret_cast<const segment_command_64 *>(command);
        if (command->cmd == LC_SYMTAB) all = reinterpret_cast<const symtab_command *>(command);
        if (command->cmd != LC_SEGMENT_64) return;
        if (!strcmp(segment->segname, SEG_TEXT)) slide = start - segment->vmaddr;
        if (!strcmp(segment->segname, SEG_LINKEDIT)) tables = segment->vmaddr - segment->fileoff;
    });
    for (uint32_t i = 0; all && i < all->nsyms; i++) {
        const nlist_64 &symbol =
            reinterpret_cast<const nlist_64 *>(slide + tables + all->symoff)[i];
        // A name in C has an underscore before it.
        if ((symbol.n_type & (N_STAB | N_TYPE)) == N_UNDF && symbol.n_un.n_strx)
            visit(
                reinterpret_cast<const char *>(slide + tables + all->stroff + symbol.n_un.n_strx) +
                1);
    }
}
#else
inline uintptr_t start_of(const dl_phdr_info &library) {
    for (int i = 0; i < library.dlpi_phnum; i++)
        if (library.dlpi_phdr[i].p_type == PT_LOAD)
            return library.dlpi_addr + library.dlpi_phdr[i].p_vaddr;
    return 0;
}

inline Libraries all_libraries() {
    Libraries found;
    slots::each_library(
        [&](const dl_phdr_info &library) { found[start_of(library)] = library.dlpi_name; });
    return found;
}

// A library may call its own functions by name too, so this reads its relocations.
template <class Visit> void each_import(uintptr_t start, Visit visit) {
    std::map<int64_t, uintptr_t> entries;
    uintptr_t base = 0;
    slots::each_library([&](const dl_phdr_info &library) {
        for (int i = 0; start_of(library) == start && i < library.dlpi_phnum; i++) {
            if (library.dlpi_phdr[i].p_type != PT_DYNAMIC) continue;
            base = library.dlpi_addr;
            auto entry = reinterpret_cast<const ElfW(Dyn) *>(base + library.dlpi_phdr[i].p_vaddr);
            for (; entry->d_tag != DT_NULL; entry++) entries[entry->d_tag] = entry->d_un.d_val;
        }
    });
    // The loader has mostly added the base already.
    const auto table = [&](int64_t tag) { return entries[tag] + (entries[tag] < base ? base : 0); };
    const auto all = reinterpret_cast<const ElfW(Sym) *>(table(DT_SYMTAB));
    const auto names = reinterpret_cast<const char *>(table(DT_STRTAB));
    const auto walk = [&](int64_t tag, size_t first, size_t bytes) {
        const auto list = reinterpret_cast<const ElfW(Rela) *>(table(tag));
        for (size_t i = first; i < bytes / sizeof *list; i++)
            if (const size_t symbol = ELF64_R_SYM(list[i].r_info))
                visit(names + all[symbol].st_name);
    };
    walk(DT_JMPREL, 0, entries[DT_PLTRELSZ]);
    walk(DT_RELA, entries[DT_RELACOUNT], entries[DT_RELASZ]);
}
#endif

// Those that are not keys of `known`. The paths are bytes.
inline py::dict new_libraries(const py::dict &known) {
    py::dict found;
    for (const auto &[start, path] : all_libraries())
        if (!known.contains(py::int_(start))) found[py::int_(start)] = py::bytes(path);
    return found;
}

// Only the names that could be those of BLAS, LAPACK or OpenMP, since a large library has 10^5.
inline std::set<std::string> imports(uintptr_t start) {
    std::set<std::string> found;
    each_import(start, [&](const char *text) {
        const bool may_be = text[0] && (strchr("sdcz", text[0]) || !strncmp(text, "GOMP_par", 8) ||
                                        !strncmp(text, "__kmpc_fork", 11));
        const std::string_view name = may_be ? text : "";
        if (name.find_first_of("_$") != name.npos && std::all_of(name.begin(), name.end(), isascii))
            found.emplace(name);
    });
    return found;
}

// In a loaded library or in those that it needs, or with no path in what the process offers to all.
// 0 if there is none. The library then stays loaded.
inline uintptr_t find(const std::string &path, const std::string &name) {
    void *library = dlopen(path.empty() ? nullptr : path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    return library ? uintptr_t(dlsym(library, name.c_str())) : 0;
}

} // namespace symbols

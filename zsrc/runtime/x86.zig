//! x86-64 features, from CPUID and from the register state that the system has agreed to save.
const std = @import("std");
const Features = @import("features.zig").Features;
const Family = @import("topology.zig").Family;

const Registers = struct { eax: u32, ebx: u32, ecx: u32 };

fn cpuid(leaf: u32, subleaf: u32) Registers {
    var eax: u32 = undefined;
    var ebx: u32 = undefined;
    var ecx: u32 = undefined;
    asm volatile ("cpuid"
        : [_] "={eax}" (eax),
          [_] "={ebx}" (ebx),
          [_] "={ecx}" (ecx),
        : [_] "{eax}" (leaf),
          [_] "{ecx}" (subleaf),
        : .{ .edx = true });
    return .{ .eax = eax, .ebx = ebx, .ecx = ecx };
}

fn savedState() u32 {
    return asm volatile ("xgetbv"
        : [_] "={eax}" (-> u32),
        : [_] "{ecx}" (@as(u32, 0)),
        : .{ .edx = true });
}

fn has(register: u32, comptime bits: []const u5) bool {
    inline for (bits) |bit| if (register >> bit & 1 == 0) return false;
    return true;
}

/// From the first four letters of the vendor's name. Hygon's cores are AMD's design.
pub fn family() Family {
    const letters: [4]u8 = @bitCast(cpuid(0, 0).ebx);
    if (std.mem.eql(u8, &letters, "Genu")) return .intel;
    return if (std.mem.eql(u8, &letters, "Auth") or std.mem.eql(u8, &letters, "Hygo")) .amd else .generic;
}

pub fn features() Features {
    var found: Features = .empty;
    // FMA, OSXSAVE, AVX and F16C.
    if (cpuid(0, 0).eax < 7 or !has(cpuid(1, 0).ecx, &.{ 12, 27, 28, 29 })) return found;
    const extended = cpuid(7, 0);
    const newer = if (extended.eax >= 1) cpuid(7, 1).eax else 0;
    const avx2 = has(savedState(), &.{ 1, 2 }) and has(extended.ebx, &.{ 3, 5, 8 });
    const avx512 = avx2 and has(savedState(), &.{ 5, 6, 7 }) and has(extended.ebx, &.{ 16, 17, 30, 31 });
    found.setPresent(.avx2, avx2);
    found.setPresent(.avx_vnni, avx2 and has(newer, &.{4}));
    found.setPresent(.avx512, avx512);
    found.setPresent(.avx512_vnni, avx512 and has(extended.ecx, &.{11}));
    found.setPresent(.avx512_bf16, avx512 and has(newer, &.{5}));
    return found;
}

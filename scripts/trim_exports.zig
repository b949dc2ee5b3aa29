//! trim_exports IN OUT: takes the linker's own symbols out of the exports of a macOS library.
//!
//! Zig's linker exports `___dso_handle` from every dylib, and has no option against it. Apple's
//! linker may then bind a C++ client's own `___dso_handle` to this library, and fail.
const std = @import("std");
const macho = std.macho;

const unwanted = [_][]const u8{ "___dso_handle", "__mh_dylib_header" };

pub fn main(init: std.process.Init) !void {
    const arena = init.arena.allocator();
    const arguments = try init.minimal.args.toSlice(arena);
    const file = try std.Io.Dir.cwd().readFileAlloc(init.io, arguments[1], arena, .unlimited);

    var signature: ?usize = null;
    var at: usize = @sizeOf(macho.mach_header_64);
    for (0..read(macho.mach_header_64, file).ncmds) |_| {
        const command = read(macho.load_command, file[at..]);
        if (command.cmd == .CODE_SIGNATURE) signature = read(macho.linkedit_data_command, file[at..]).dataoff;
        if (command.cmd == .DYLD_INFO_ONLY) {
            const info = read(macho.dyld_info_command, file[at..]);
            for (unwanted) |name| try removeFromTrie(file[info.export_off..][0..info.export_size], 0, name);
        }
        at += command.cmdsize;
    }
    if (signature) |offset| hashPagesAgain(file, file[offset..]);
    try std.Io.Dir.cwd().writeFile(init.io, .{
        .sub_path = arguments[2],
        .data = file,
        .flags = .{ .permissions = .executable_file },
    });
}

fn read(comptime T: type, bytes: []const u8) T {
    return std.mem.bytesToValue(T, bytes[0..@sizeOf(T)]);
}

/// A node is a symbol's data with its length in front, a count of edges, and the edges: each a piece
/// of a name and the offset of the next node. The edge that ends `name` is closed up.
fn removeFromTrie(trie: []u8, node: usize, name: []const u8) !void {
    var reader: std.Io.Reader = .fixed(trie[node..]);
    try reader.discardAll(try reader.takeLeb128(usize));
    const count = &trie[node + reader.seek];
    var last_edge: ?[2]usize = null;
    for (0..try reader.takeByte()) |_| {
        const start = node + reader.seek;
        const piece = try reader.takeSentinel(0);
        const next = try reader.takeLeb128(usize);
        if (std.mem.eql(u8, name, piece)) {
            last_edge = .{ start, node + reader.seek };
        } else if (std.mem.startsWith(u8, name, piece)) {
            return removeFromTrie(trie, next, name[piece.len..]);
        }
    }
    const start, const end = last_edge orelse return;
    std.mem.copyForwards(u8, trie[start..], trie[end .. node + reader.seek]);
    count.* -= 1;
}

/// The linker's signature has no key: it is only a SHA-256 of each page. Its numbers are big-endian.
fn hashPagesAgain(file: []const u8, signature: []u8) void {
    const Sha256 = std.crypto.hash.sha2.Sha256;
    const blob = signature[@byteSwap(read(macho.BlobIndex, signature[@sizeOf(macho.SuperBlob)..]).offset)..];
    const directory = read(macho.CodeDirectory, blob);
    std.debug.assert(@byteSwap(directory.magic) == macho.CSMAGIC_CODEDIRECTORY and
        directory.hashSize == Sha256.digest_length);
    const page_bytes = @as(usize, 1) << @intCast(directory.pageSize);
    var pages = std.mem.window(u8, file[0..@byteSwap(directory.codeLimit)], page_bytes, page_bytes);
    var hashes = blob[@byteSwap(directory.hashOffset)..];
    while (pages.next()) |page| : (hashes = hashes[Sha256.digest_length..]) {
        Sha256.hash(page, hashes[0..Sha256.digest_length], .{});
    }
}

//! The functions of pysme.h for the settings of the process, and for its messages.
const Machine = @import("Machine.zig");
const Status = @import("types.zig").Status;

export fn pysme_get_num_threads() c_int {
    return @intCast(Machine.get().threads.load(.monotonic));
}

export fn pysme_set_num_threads(count: c_int) void {
    if (count >= 1) Machine.get().threads.store(count, .monotonic);
}

export fn pysme_get_reproducible() bool {
    return Machine.get().reproducible.load(.monotonic);
}

export fn pysme_set_reproducible(wanted: bool) void {
    Machine.get().reproducible.store(wanted, .monotonic);
}

export fn pysme_version() [*:0]const u8 {
    return "0.2.0";
}

export fn pysme_status_message(code: Status) [*:0]const u8 {
    return switch (code) {
        .ok => "no error",
        .null_pointer => "a pointer is null",
        .bad_size => "a size is negative, too large, or does not match",
        .bad_type => "no kernel takes these types, structures or factors together",
        .misaligned => "a pointer or stride is not aligned to its type",
        .no_memory => "there is not enough memory for pysme's scratch space",
        .cancelled => "the call was cancelled",
        .vector_length => "this thread's SME vector length is not the one that the matrix was packed for",
        .bad_value => "a weight, scale or distance is not finite, or a value is out of the storage's range",
        _ => "unknown status",
    };
}

export fn pysme_environment_error() ?[*:0]const u8 {
    const text = &Machine.get().error_text;
    return if (text[0] == 0) null else text;
}

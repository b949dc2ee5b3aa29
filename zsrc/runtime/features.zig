//! The CPU features that pysme looks for.
pub const Feature = enum {
    /// With FMA, F16C, BMI1 and BMI2.
    avx2,
    avx_vnni,
    /// F, BW, DQ and VL.
    avx512,
    avx512_vnni,
    avx512_bf16,
    /// An x86-64 process on an Apple chip, which hides SME and NEON from it.
    rosetta,

    neon,
    dotprod,
    fp16,
    bf16,
    /// BFDOT outruns float32 FMLA. On Apple's cores it has about half the speed.
    fast_bfdot,
    sme,
    sme2,
    sme2p1,
    sme_f64f64,
    sme_f16f16,
    sme_b16b16,
    sme_fa64,
};

pub const Features = @import("std").EnumSet(Feature);

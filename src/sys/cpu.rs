//! Newer instructions, where the processor has them.

/// Runs `work`, compiled a second time for x86-64 processors since 2013. Only what is inlined into it gains.
#[inline(always)]
pub(crate) fn with_newer_instructions<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::is_x86_feature_detected as has;

        #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt")]
        fn newer<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        if has!("avx2") && has!("bmi1") && has!("bmi2") && has!("lzcnt") && has!("popcnt") {
            // SAFETY: the processor has each of the features that `newer` is compiled for.
            return unsafe { newer(work) };
        }
    }
    work()
}

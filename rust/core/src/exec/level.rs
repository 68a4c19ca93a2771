//! The instruction set that kernels use.

use std::sync::LazyLock;

use strum::{EnumString, IntoStaticStr};

#[derive(Debug, Clone, Copy, PartialEq, Eq, EnumString, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Level {
    /// The interpreter, on the vectors that every CPU of the target has.
    Portable,
    Neon,
    Avx2,
    Avx512,
}

impl Level {
    /// The levels that this CPU has, slowest first.
    pub fn available() -> Vec<Self> {
        [Self::Portable, Self::Neon, Self::Avx2, Self::Avx512]
            .into_iter()
            .filter(|level| level.is_available())
            .collect()
    }

    pub(super) fn vector_bytes(self) -> usize {
        match self {
            Self::Portable | Self::Neon => 16,
            Self::Avx2 => 32,
            Self::Avx512 => 64,
        }
    }

    pub fn is_available(self) -> bool {
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::is_x86_feature_detected as has;
            match self {
                Self::Portable => true,
                Self::Neon => false,
                Self::Avx2 => has!("avx2") && has!("fma"),
                Self::Avx512 => has!("avx512f") && has!("avx512dq") && has!("avx512vl"),
            }
        }
        #[cfg(not(target_arch = "x86_64"))]
        {
            self == Self::Portable || (self == Self::Neon && cfg!(target_arch = "aarch64"))
        }
    }

    /// The level that `FASTHGF_SIMD` names if the CPU has it, else the fastest.
    pub fn current() -> Self {
        static CURRENT: LazyLock<Level> = LazyLock::new(|| {
            let asked =
                std::env::var("FASTHGF_SIMD").ok().and_then(|name| name.parse::<Level>().ok());
            let fastest = || Level::available().pop().unwrap_or(Level::Portable);
            asked.filter(|level| level.is_available()).unwrap_or_else(fastest)
        });
        *CURRENT
    }
}

//! Run-time choice of vector instructions. Kernels are written once and entered through `vectorized!`.

use std::sync::OnceLock;

use fearless_simd::Level;

use crate::{Error, Result};

const NAMES_BY_WIDTH: [&str; 4] = ["scalar", "neon", "avx2", "avx512"];

/// An instruction set that this CPU is known to have. Every level gives the same results.
#[derive(Debug, Clone, Copy)]
pub struct SimdLevel(pub(crate) Level);

impl SimdLevel {
    /// Every level this CPU supports, from scalar up.
    pub fn available() -> Vec<Self> {
        let best = Level::new();
        let mut levels = vec![Level::fallback()];
        #[cfg(target_arch = "x86_64")]
        levels.extend(best.as_avx2().map(Level::Avx2).into_iter().chain(best.as_avx512().map(Level::Avx512)));
        #[cfg(target_arch = "aarch64")]
        levels.extend(best.as_neon().map(Level::Neon));
        levels.into_iter().map(Self).collect()
    }

    /// The best level, capped by the `SILVERPACK_SIMD` environment variable.
    pub fn from_env() -> Result<Self> {
        let cap = std::env::var("SILVERPACK_SIMD").unwrap_or_default().to_ascii_lowercase();
        let width = |name: &str| NAMES_BY_WIDTH.iter().position(|known| *known == name);
        let mut levels = Self::available().into_iter();
        let best = levels.rfind(|level| cap.is_empty() || width(level.name()) <= width(&cap));
        best.ok_or(Error::UnknownSimdLevel(cap))
    }

    /// `scalar`, `neon`, `avx2` or `avx512`.
    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Level::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Level::Avx2(_) => "avx2",
            #[cfg(target_arch = "aarch64")]
            Level::Neon(_) => "neon",
            _ => "scalar",
        }
    }
}

/// [`SimdLevel::from_env`], read once. An unknown cap allows only scalar code.
impl Default for SimdLevel {
    fn default() -> Self {
        static LEVEL: OnceLock<SimdLevel> = OnceLock::new();
        *LEVEL.get_or_init(|| Self::from_env().unwrap_or(Self(Level::fallback())))
    }
}

/// Runs `$body` with the level's target features. Whatever it calls must be `#[inline(always)]` to share them.
///
/// Unlike `fearless_simd::dispatch!`, this compiles no SSE copies, which lack per-lane shifts.
macro_rules! vectorized {
    ($level:expr, $simd:pat => $body:expr) => {
        match $level.0 {
            #[cfg(target_arch = "x86_64")]
            fearless_simd::Level::Avx512(token) => $crate::simd::with_features!(token, $simd => $body),
            #[cfg(target_arch = "x86_64")]
            fearless_simd::Level::Avx2(token) => $crate::simd::with_features!(token, $simd => $body),
            #[cfg(target_arch = "aarch64")]
            fearless_simd::Level::Neon(token) => $crate::simd::with_features!(token, $simd => $body),
            _ => $crate::simd::with_features!(fearless_simd::Fallback::new(), $simd => $body),
        }
    };
}

/// Runs `$body` with a token's target features, from a function that was not inlined into `vectorized!`.
macro_rules! with_features {
    ($token:expr, $simd:pat => $body:expr) => {{
        let token = $token;
        fearless_simd::Simd::vectorize(
            token,
            #[inline(always)]
            || {
                let $simd = token;
                $body
            },
        )
    }};
}

pub(crate) use {vectorized, with_features};

impl SimdLevel {
    /// Runs `work` with this level's instructions. Mark it, and whatever it calls, `#[inline(always)]`.
    #[inline]
    pub fn vectorize<R>(self, work: impl FnOnce() -> R) -> R {
        vectorized!(self, _ => work())
    }
}

//! XLA's foreign function interface (`xla/ffi/api/c_api.h`), as far as one handler needs it.

use std::ffi::{CString, c_char, c_int, c_void};
use std::ptr::null_mut;

use fasthgf_core::{Error, Result, ensure};

/// The newest minor version of the interface that these declarations were tested against.
const NEWEST_VERSION: c_int = 6;
const METADATA_EXTENSION: c_int = 1;
const INVALID_ARGUMENT: c_int = 3;
const STRING_ATTRIBUTE: c_int = 4;

/// How every structure starts.
#[repr(C)]
struct Header {
    size: usize,
    extension: *mut Extension,
}

#[repr(C)]
struct Extension {
    size: usize,
    kind: c_int,
    next: *mut Extension,
    /// Present in the metadata extension alone.
    metadata: *mut Metadata,
}

#[repr(C)]
struct Version {
    header: Header,
    major: c_int,
    minor: c_int,
}

#[repr(C)]
struct Metadata {
    size: usize,
    version: Version,
    traits: u32,
}

#[repr(C)]
struct NewError {
    header: Header,
    message: *const c_char,
    code: c_int,
}

#[repr(C)]
struct Api {
    header: Header,
    version: Version,
    internal: *const c_void,
    new_error: unsafe extern "C" fn(*mut NewError) -> *mut c_void,
}

#[repr(C)]
struct Buffers {
    header: Header,
    count: i64,
    kinds: *const c_int,
    buffers: *const *mut Buffer,
}

#[repr(C)]
struct Span {
    start: *const u8,
    length: usize,
}

#[repr(C)]
struct Attributes {
    header: Header,
    count: i64,
    kinds: *const c_int,
    names: *const *const Span,
    values: *const *const Span,
}

/// One call. Only XLA makes these, and keeps all that they point to alive until the call returns.
#[repr(C)]
pub struct Frame {
    header: Header,
    api: *const Api,
    context: *mut c_void,
    stage: c_int,
    arguments: Buffers,
    results: Buffers,
    attributes: Attributes,
}

/// A dense array in row-major order.
#[repr(C)]
pub struct Buffer {
    header: Header,
    element: c_int,
    data: *mut c_void,
    rank: i64,
    shape: *const i64,
}

/// A type that buffers hold, for which every bit pattern is a value.
pub trait Element: Copy {
    const CODE: c_int;
}

impl Element for u32 {
    const CODE: c_int = 8;
}

impl Element for f32 {
    const CODE: c_int = 11;
}

impl Element for f64 {
    const CODE: c_int = 12;
}

/// # Safety
/// Unless `length` is zero, `start` points to that many values, which outlive `'a`.
unsafe fn slice<'a, T>(start: *const T, length: usize) -> &'a [T] {
    // SAFETY: the caller vouches for it.
    if length == 0 { &[] } else { unsafe { std::slice::from_raw_parts(start, length) } }
}

impl Buffer {
    pub fn shape(&self) -> &[i64] {
        // SAFETY: a buffer has `rank` extents.
        unsafe { slice(self.shape, self.rank as usize) }
    }

    pub fn holds<T: Element>(&self) -> bool {
        self.element == T::CODE
    }

    fn length<T: Element>(&self) -> Result<usize> {
        ensure!(self.holds::<T>(), "an array has the wrong type of element");
        Ok(self.shape().iter().product::<i64>() as usize)
    }

    pub fn values<T: Element>(&self) -> Result<&[T]> {
        // SAFETY: the type was checked, and XLA aligns its buffers.
        Ok(unsafe { slice(self.data.cast(), self.length::<T>()?) })
    }

    pub fn values_mut<T: Element>(&mut self) -> Result<&mut [T]> {
        Ok(match self.length::<T>()? {
            0 => &mut [],
            // SAFETY: as in `values`; only results are lent mutably, and they overlap nothing.
            length => unsafe { std::slice::from_raw_parts_mut(self.data.cast(), length) },
        })
    }
}

impl Frame {
    /// Answers if this frame only asks which version the handler speaks, and says whether it did.
    pub fn shake_hands(&mut self) -> bool {
        let extension = self.header.extension;
        // SAFETY: both pointers are null or valid, and the metadata is ours to fill in.
        unsafe {
            if extension.is_null() || (*extension).kind != METADATA_EXTENSION {
                return false;
            }
            let metadata = &mut *(*extension).metadata;
            // Hosts refuse versions newer than theirs, and old hosts do not tell theirs.
            let minor = self.api.as_ref().map_or(1, |api| api.version.minor.min(NEWEST_VERSION));
            let header = Header { size: size_of::<Version>(), extension: null_mut() };
            metadata.version = Version { header, major: 0, minor };
            metadata.traits = 0;
        }
        true
    }

    /// The text of the only attribute, the `N` arguments and the only result.
    pub fn parts<const N: usize>(&mut self) -> Result<(&[u8], [&Buffer; N], &mut Buffer)> {
        let Self { arguments, results, attributes, .. } = self;
        // SAFETY: each list has `count` valid entries, and a string attribute is a span.
        unsafe {
            ensure!(
                (arguments.count, results.count, attributes.count) == (N as i64, 1, 1)
                    && *attributes.kinds == STRING_ATTRIBUTE,
                "the call needs {N} arguments, one result and one text"
            );
            let text = &**attributes.values;
            let arguments = std::array::from_fn(|at| &**arguments.buffers.add(at));
            Ok((slice(text.start, text.length), arguments, &mut **results.buffers))
        }
    }

    /// The error for the handler to return, which JAX raises.
    pub fn failure(&self, error: &Error) -> *mut c_void {
        let message = CString::new(error.to_string()).unwrap_or_default();
        let header = Header { size: size_of::<NewError>(), extension: null_mut() };
        let mut request = NewError { header, message: message.as_ptr(), code: INVALID_ARGUMENT };
        // SAFETY: a frame that runs a call has an API, which copies the message.
        unsafe { ((*self.api).new_error)(&mut request) }
    }
}

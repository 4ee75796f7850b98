//! Raw memory on the host or a GPU, and the spans of it that calls use.

use std::alloc::{self, Layout};
use std::ops::Range;
use std::ptr::{self, NonNull};
use std::slice;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::error::{Error, Result};
use crate::gpu::Stream;

/// An allocation. It lives as long as any [`Span`] of it, so a rank that gives up on a call cannot free what another
/// thread or a library is still using.
pub(crate) struct Memory {
    address: NonNull<u8>,
    bytes: usize,
    allocation: Allocation,
    lost: AtomicBool,
}

enum Allocation {
    Host(Layout),
    Gpu(Arc<Stream>),
}

// SAFETY: the allocation belongs to no thread, and its content is only reached through the unsafe methods of `Span`.
unsafe impl Send for Memory {}
// SAFETY: as above.
unsafe impl Sync for Memory {}

impl Memory {
    /// Zeroed host memory.
    pub(crate) fn on_host(bytes: usize) -> Result<Arc<Self>> {
        // The kernel copies between processes a page at a time.
        let alignment = if bytes >= 4096 { 4096 } else { 64 };
        let layout = Layout::from_size_align(bytes.max(1), alignment).map_err(|_| Error::OutOfMemory(bytes))?;
        // SAFETY: the layout is not empty.
        let address = NonNull::new(unsafe { alloc::alloc_zeroed(layout) }).ok_or(Error::OutOfMemory(bytes))?;
        Ok(Arc::new(Self { address, bytes, allocation: Allocation::Host(layout), lost: AtomicBool::new(false) }))
    }

    /// Zeroed memory on the stream's GPU.
    pub(crate) fn on_gpu(stream: &Arc<Stream>, bytes: usize) -> Result<Arc<Self>> {
        let address = stream.allocate(bytes.max(1))?;
        Ok(Arc::new(Self { address, bytes, allocation: Allocation::Gpu(stream.clone()), lost: AtomicBool::new(false) }))
    }

    pub(crate) fn whole(self: &Arc<Self>) -> Span {
        Span { memory: self.clone(), offset: 0, bytes: self.bytes, stride: 0, shift: 0 }
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        match &self.allocation {
            // SAFETY: it was allocated with this layout, and no span of it is left.
            Allocation::Host(layout) => unsafe { alloc::dealloc(self.address.as_ptr(), *layout) },
            // Freeing waits for the device, on which the failed call may be stuck.
            Allocation::Gpu(_) if *self.lost.get_mut() => {}
            // SAFETY: this stream allocated it, and no span of it is left.
            Allocation::Gpu(stream) => unsafe { stream.free(self.address) },
        }
    }
}

/// A stretch of a [`Memory`]. Its bounds are checked; who may touch it when is the caller's business.
#[derive(Clone)]
pub(crate) struct Span {
    memory: Arc<Memory>,
    offset: usize,
    bytes: usize,
    /// The bytes of the buffer that it is a part of, by which it moves when buffers rotate; 0 if it never moves.
    stride: usize,
    /// How far it has moved.
    shift: usize,
}

impl Span {
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn address(&self) -> *mut u8 {
        self.memory.address.as_ptr().wrapping_add(self.offset + self.shift)
    }

    pub(crate) fn part(&self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.bytes, "a part lies within its span");
        Self { memory: self.memory.clone(), offset: self.offset + range.start, bytes: range.len(), ..*self }
    }

    /// The first `bytes` of a whole allocation, as a buffer whose parts [`rotate`](Self::rotate) together.
    pub(crate) fn buffer(&self, bytes: usize) -> Self {
        Self { stride: bytes, ..self.memory.whole().part(0..bytes) }
    }

    /// Moves to where it is in this iteration: its buffer takes each stretch of the allocation in turn.
    pub(crate) fn rotate(&mut self, iteration: usize) {
        if let Some(stretches) = self.memory.bytes.checked_div(self.stride) {
            self.shift = iteration % stretches * self.stride;
        }
    }

    /// The `index`-th stretch of `bytes`.
    pub(crate) fn block(&self, index: usize, bytes: usize) -> Self {
        self.part(index * bytes..(index + 1) * bytes)
    }

    pub(crate) fn shares_memory_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.memory, &other.memory)
    }

    /// Bars the owner from the whole allocation for good.
    pub(crate) fn mark_lost(&self) {
        self.memory.lost.store(true, Ordering::Relaxed);
    }

    pub(crate) fn check_not_lost(&self) -> Result<()> {
        if self.memory.lost.load(Ordering::Relaxed) { Err(Error::BufferLost) } else { Ok(()) }
    }

    fn host_address(&self) -> *mut u8 {
        assert!(matches!(self.memory.allocation, Allocation::Host(_)), "only host memory is touched directly");
        self.address()
    }

    /// The bytes of a span in host memory.
    ///
    /// # Safety
    /// Nobody may write to the bytes while the slice lives.
    pub(crate) unsafe fn on_host(&self) -> &[u8] {
        // SAFETY: the span lies within initialised host memory.
        unsafe { slice::from_raw_parts(self.host_address(), self.bytes) }
    }

    /// The bytes of a span in host memory, to write to.
    ///
    /// # Safety
    /// Nobody else may use the bytes while the slice lives.
    pub(crate) unsafe fn on_host_mut(&mut self) -> &mut [u8] {
        // SAFETY: the span lies within initialised host memory.
        unsafe { slice::from_raw_parts_mut(self.host_address(), self.bytes) }
    }

    /// Copies between two spans of one length in host memory, which may be the same span.
    ///
    /// # Safety
    /// Nobody else may use `self` or write to `source` meanwhile.
    pub(crate) unsafe fn copy_from(&self, source: &Self) {
        assert_eq!(self.bytes, source.bytes, "spans of one length");
        if self.address() != source.address() {
            // SAFETY: both lie within host memory, and `copy` allows an overlap.
            unsafe { ptr::copy(source.host_address(), self.host_address(), self.bytes) }
        }
    }

    /// Fills the span, wherever it is, with as many bytes.
    ///
    /// # Safety
    /// Nobody else may use the span meanwhile.
    pub(crate) unsafe fn write(&mut self, bytes: &[u8]) -> Result<()> {
        assert_eq!(self.bytes, bytes.len(), "as many bytes as the span has");
        // SAFETY: the span is as long as `bytes`, and the caller has it to itself.
        unsafe {
            match &self.memory.allocation {
                Allocation::Gpu(stream) => return stream.upload(bytes, self.address()),
                Allocation::Host(_) => self.on_host_mut().copy_from_slice(bytes),
            }
        }
        Ok(())
    }

    /// Copies the span, wherever it is, into as many bytes.
    ///
    /// # Safety
    /// Nobody may write to the span meanwhile.
    pub(crate) unsafe fn read(&self, bytes: &mut [u8]) -> Result<()> {
        assert_eq!(self.bytes, bytes.len(), "as many bytes as the span has");
        // SAFETY: the span is as long as `bytes`, and nobody writes to it.
        unsafe {
            match &self.memory.allocation {
                Allocation::Gpu(stream) => return stream.download(self.address(), bytes),
                Allocation::Host(_) => bytes.copy_from_slice(self.on_host()),
            }
        }
        Ok(())
    }
}

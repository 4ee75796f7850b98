//! The side channel over MPI.

use std::ffi::c_int;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use ranklens_model::{Collective, DataType, ReduceOp};

use super::api::{Api, Communicator, Exchange, Handle, Request, Way};
use crate::memory::{Memory, Span};
use crate::peers::{Note, Peers, Roll};
use crate::wait::{Pace, Wait};
use crate::{Result, lock};

#[derive(Clone)]
pub(super) struct MpiPeers<H> {
    pub(super) api: Arc<Api<H>>,
    pub(super) channel: Communicator<H>,
    pub(super) ranks_per_process: usize,
    pub(super) tag_limit: c_int,
}

/// A message under way, in memory of its own.
struct Letter<H> {
    request: Request<H>,
    span: Span,
}

impl<H: Handle> Letter<H> {
    fn content(&mut self) -> Result<Option<&[u8]>> {
        // SAFETY: the span is this letter's, and MPI is done with it.
        Ok(self.request.is_done()?.then(|| unsafe { self.span.on_host() }))
    }
}

fn span_of(bytes: &[u8]) -> Result<Span> {
    let mut span = Memory::on_host(bytes.len())?.whole();
    // SAFETY: the span is new.
    unsafe { span.write(bytes)? };
    Ok(span)
}

fn number(bytes: &[u8]) -> usize {
    u64::from_le_bytes(bytes.try_into().expect("eight bytes")) as usize
}

impl<H: Handle> MpiPeers<H> {
    /// An even tag above 0 for a start-up. Two could only meet if they ran at once, between the same processes.
    pub(super) fn tag(&self, id: u64) -> c_int {
        2 + 2 * (id % (self.tag_limit as u64 / 2 - 1)) as c_int
    }

    /// Sends `bytes`, or receives as many.
    fn letter(&self, way: Way, tag: c_int, bytes: &[u8]) -> Result<Letter<H>> {
        let span = span_of(bytes)?;
        // SAFETY: only the letter has the span, and it keeps off until the request is done.
        Ok(Letter { request: unsafe { self.api.post(self.channel, way, tag, &span)? }, span })
    }

    fn deliver(&self, way: Way, bytes: &[u8], pace: Pace, wait: &Wait) -> Result<Vec<u8>> {
        let (mut letter, Way::To(process) | Way::From(process)) = (self.letter(way, 0, bytes)?, way);
        let ranks = process * self.ranks_per_process..(process + 1) * self.ranks_per_process;
        let explain = |stop| wait.error(stop, "an exchange between the processes", ranks.collect());
        wait.until(pace, || letter.request.is_done(), explain)?;
        Ok(letter.content()?.unwrap_or_default().to_vec())
    }

    fn send(&self, process: usize, bytes: &[u8], wait: &Wait) -> Result<()> {
        self.deliver(Way::To(process), &(bytes.len() as u64).to_le_bytes(), Pace::Idle, wait)?;
        self.deliver(Way::To(process), bytes, Pace::Busy, wait).map(drop)
    }

    fn receive(&self, process: usize, wait: &Wait) -> Result<Vec<u8>> {
        let length = number(&self.deliver(Way::From(process), &[0; 8], Pace::Idle, wait)?);
        self.deliver(Way::From(process), &vec![0; length], Pace::Busy, wait)
    }

    /// Overwrites `bytes` everywhere with those of the first process, or with their sum.
    fn spread(&self, collective: Collective, bytes: &mut [u8], pace: Pace, wait: &Wait) -> Result<()> {
        let (span, count) = (span_of(bytes)?, bytes.len());
        let (data_type, op) = (DataType::Uint8, ReduceOp::Sum);
        let exchange = Exchange { collective, data_type, op, root: 0, count, input: &span, output: &span };
        // SAFETY: the span is ours, and is read only after success.
        unsafe {
            self.api.exchange(self.channel, &exchange, Some(pace), wait, "the other processes")?;
            span.read(bytes)
        }
    }
}

impl<H: Handle> Peers for MpiPeers<H> {
    fn process(&self) -> usize {
        self.channel.process
    }

    fn processes(&self) -> usize {
        self.channel.processes
    }

    fn broadcast(&self, mut bytes: Vec<u8>, wait: &Wait) -> Result<Vec<u8>> {
        let mut length = (bytes.len() as u64).to_le_bytes();
        self.spread(Collective::Broadcast, &mut length, Pace::Idle, wait)?;
        bytes.resize(number(&length), 0);
        bytes.chunks_mut(64 << 20).try_for_each(|piece| self.spread(Collective::Broadcast, piece, Pace::Busy, wait))?;
        Ok(bytes)
    }

    fn scatter(&self, mut parts: Vec<Vec<u8>>, wait: &Wait) -> Result<Vec<u8>> {
        if self.process() > 0 {
            return self.receive(0, wait);
        }
        parts.iter().enumerate().skip(1).try_for_each(|(process, part)| self.send(process, part, wait))?;
        Ok(parts.swap_remove(0))
    }

    fn gather(&self, bytes: Vec<u8>, wait: &Wait) -> Result<Vec<Vec<u8>>> {
        if self.process() > 0 {
            return self.send(0, &bytes, wait).map(|()| Vec::new());
        }
        [Ok(bytes)].into_iter().chain((1..self.processes()).map(|process| self.receive(process, wait))).collect()
    }

    fn answer(&self, id: u64, ranks: &Arc<[usize]>, position: usize) -> Result<Arc<dyn Roll>> {
        let (tag, process) = (self.tag(id), |rank: &usize| rank / self.ranks_per_process);
        let mut mail = Mail { incoming: Vec::new(), outgoing: Vec::new() };
        if position == 0 {
            let expect = |rank| self.letter(Way::From(process(rank)), tag, &[0; 8]);
            mail.incoming = ranks[1..].iter().map(expect).collect::<Result<_>>()?;
        } else {
            mail.incoming.push(self.letter(Way::From(process(&ranks[0])), tag + 1, &[0; size_of::<Note>()])?);
            mail.outgoing.push(self.letter(Way::To(process(&ranks[0])), tag, &(position as u64).to_le_bytes())?);
        }
        Ok(Arc::new(MpiRoll { peers: self.clone(), tag, ranks: ranks.clone(), position, mail: Mutex::new(mail) }))
    }

    fn finish(&self, wait: &Wait) {
        // `MPI_Finalize` need not wait for the others, and a launcher may end them all when one exits.
        if !self.api.is_tainted() && self.spread(Collective::AllReduce, &mut [0], Pace::Idle, wait).is_ok() {
            let _guard = wait.guard("MPI_Finalize");
            self.api.finalize();
        }
    }

    fn abort(&self, status: u8) {
        // A launcher drops the output that it has not forwarded yet, and with it the reason.
        thread::sleep(Duration::from_millis(250));
        self.api.abort(status);
    }
}

/// Every rank tells the first its position, and the first sends each a note.
struct MpiRoll<H> {
    peers: MpiPeers<H>,
    tag: c_int,
    ranks: Arc<[usize]>,
    position: usize,
    mail: Mutex<Mail<H>>,
}

struct Mail<H> {
    incoming: Vec<Letter<H>>,
    outgoing: Vec<Letter<H>>,
}

fn all_done<H: Handle>(letters: &mut [Letter<H>]) -> Result<bool> {
    letters.iter_mut().try_fold(true, |so_far, letter| Ok(so_far && letter.request.is_done()?))
}

impl<H: Handle> Roll for MpiRoll<H> {
    fn is_full(&self) -> Result<bool> {
        all_done(&mut lock(&self.mail).incoming)
    }

    fn missing(&self) -> Vec<usize> {
        // Only the first rank hears from the others. Its silence may mean that it is absent, or that it still waits.
        if self.position > 0 {
            return Vec::new();
        }
        let mut absent: Vec<_> = self.ranks.iter().copied().map(Some).collect();
        let mut mail = lock(&self.mail);
        let present = mail.incoming.iter_mut().filter_map(|letter| letter.content().ok().flatten().map(number));
        for position in present.chain([0]) {
            absent.get_mut(position).and_then(Option::take);
        }
        absent.into_iter().flatten().collect()
    }

    fn announce(&self, note: Note) -> Result<()> {
        let send = |rank: &usize| self.peers.letter(Way::To(rank / self.peers.ranks_per_process), self.tag + 1, &note);
        lock(&self.mail).outgoing = self.ranks[1..].iter().map(send).collect::<Result<_>>()?;
        Ok(())
    }

    fn note(&self) -> Result<Option<Note>> {
        Ok(lock(&self.mail).incoming[0].content()?.and_then(|bytes| bytes.try_into().ok()))
    }

    fn is_settled(&self) -> Result<bool> {
        let mut mail = lock(&self.mail);
        Ok(all_done(&mut mail.incoming)? && all_done(&mut mail.outgoing)?)
    }
}

//! The MPI back end. A group's members in one process meet in a hub, and the last to come calls MPI for all.

mod abi;
mod api;
mod launcher;
mod operators;
mod peers;
mod staging;

use std::ffi::c_int;
use std::sync::{Arc, OnceLock};

use ranklens_model::{Collective, DataType, ReduceOp};

use self::abi::{Abi, Constants};
use self::api::{Api, Communicator, Exchange, Handle, Request, Way};
pub(crate) use self::launcher::Launcher;
use self::peers::MpiPeers;
use self::staging::{Pool, Seating};
use crate::error::require;
use crate::library::Library;
use crate::local::{Hub, Registry};
use crate::memory::Memory;
use crate::peers::Peers;
use crate::startup::Joining;
use crate::transport::{Action, Link, Membership, Transfer, Transport};
use crate::wait::{Pace, Wait};
use crate::{Error, Result};

/// A message's tag holds the seats of its sender and its receiver, and MPI promises only 15 bits.
const MOST_SEATS: usize = 128;

type Opened = (Arc<dyn Peers>, Arc<dyn Transport>);

/// Loads and starts the library that goes with the launcher.
pub(crate) fn open(launcher: Option<Launcher>, ranks_per_process: usize, wait: &Wait) -> Result<Opened> {
    require(ranks_per_process <= MOST_SEATS, || {
        format!("under MPI a process can own {MOST_SEATS} ranks at most, not {ranks_per_process}; start more processes")
    })?;
    let library = Library::find("MPI", "RANKLENS_MPI_LIBRARY", &Launcher::libraries(launcher))?;
    let (abi, name) = abi::identify(&library)?;
    let start = if abi == Abi::Mpich { start::<i32> } else { start::<isize> };
    let _guard = wait.guard(format!("the start-up of {name}"));
    start(&library, Constants::of(abi, &library)?, name, launcher, ranks_per_process)
}

fn start<H: Handle>(
    library: &Library,
    constants: Constants,
    name: String,
    launcher: Option<Launcher>,
    ranks_per_process: usize,
) -> Result<Opened> {
    let (api, world) = Api::<H>::start(library, constants)?;
    if let Some(launcher) = launcher.filter(|launcher| launcher.processes != world.processes) {
        let library = format!("{name} ({})", library.file);
        return Err(Error::LauncherMismatch {
            launcher: launcher.name,
            expected: launcher.processes,
            library,
            found: world.processes,
        });
    }
    let peers = MpiPeers { channel: api.duplicate(world)?, tag_limit: api.tag_limit()?, api, ranks_per_process };
    let transport =
        MpiTransport { name, world, peers: peers.clone(), groups: Registry::default(), pool: Pool::default() };
    Ok((Arc::new(peers), Arc::new(transport)))
}

struct MpiTransport<H: Handle> {
    name: String,
    /// Used only to make communicators: Open MPI lets the tags of that meet those of messages.
    world: Communicator<H>,
    peers: MpiPeers<H>,
    groups: Registry<Group<H>>,
    pool: Pool,
}

/// What the members in one process share.
struct Group<H: Handle> {
    api: Arc<Api<H>>,
    hub: Hub,
    seating: Seating,
    wire: OnceLock<Result<Wire<H>>>,
}

#[derive(Clone, Copy)]
struct Wire<H> {
    communicator: Communicator<H>,
    /// How collectives are polled. `None` where they block, which is faster in most libraries.
    pace: Option<Pace>,
}

impl<H: Handle> Group<H> {
    fn wire(&self) -> Wire<H> {
        *self.wire.get().and_then(|wire| wire.as_ref().ok()).expect("a link is made only of a started group")
    }
}

impl<H: Handle> Drop for Group<H> {
    fn drop(&mut self) {
        if let Some(Ok(wire)) = self.wire.take() {
            // SAFETY: the last member is gone.
            unsafe { self.api.free(wire.communicator) }
        }
    }
}

impl<H: Handle> MpiTransport<H> {
    fn new_group(&self, group: &Membership) -> Group<H> {
        let per_process = self.peers.ranks_per_process;
        let here = group.ranks.iter().copied().filter(|rank| rank / per_process == self.world.process);
        let (hub, seating) = (Hub::new(here.collect()), Seating::new(&group.ranks, per_process));
        Group { api: self.peers.api.clone(), hub, seating, wire: OnceLock::new() }
    }

    fn new_wire(&self, group: &Membership, seating: &Seating, joining: &Joining) -> Result<Wire<H>> {
        let _guard = joining.guard();
        let communicator = self.peers.api.create(self.world, &seating.processes, self.peers.tag(group.id))?;
        // A variable that sets the mode may reach only some hosts, and blocking calls do not match polled ones.
        let (mut vote, mut polls) = (Memory::on_host(1)?.whole(), [group.mode.nonblocking.into()]);
        let (collective, data_type, op) = (Collective::AllReduce, DataType::Uint8, ReduceOp::Min);

        // SAFETY: the span is ours, and is read only after success.
        unsafe {
            vote.write(&polls)?;
            let exchange = Exchange { collective, data_type, op, root: 0, count: 1, input: &vote, output: &vote };
            self.peers.api.exchange(
                communicator,
                &exchange,
                Some(Pace::Busy),
                &joining.wait,
                joining.target.describe(),
            )?;
            vote.read(&mut polls)?;
        }
        Ok(Wire { communicator, pace: (polls == [1]).then_some(Pace::Busy) })
    }

    fn post(&self, transfer: &Transfer) -> Option<Result<Request<H>>> {
        let group = transfer.link.state::<Group<H>>();
        let (own, place) = (transfer.group.position, |position: usize| group.seating.places[position]);
        let (way, sender, receiver) = match transfer.action {
            Action::Send { to } => (Way::To(place(to).0), own, to),
            Action::Recv { from } => (Way::From(place(from).0), from, own),
            Action::Collective { .. } => return None,
        };
        let tag = (place(sender).1 * MOST_SEATS + place(receiver).1) as c_int;
        // SAFETY: the rank keeps off the buffer until the batch is done, or else loses it.
        Some(unsafe { self.peers.api.post(group.wire().communicator, way, tag, &transfer.input) })
    }

    fn run_collective(&self, transfer: &Transfer, wait: &Wait) -> Result<()> {
        if transfer.peer().is_some() || transfer.count == 0 {
            return Ok(());
        }
        let group = transfer.link.state::<Group<H>>();
        let Wire { communicator, pace } = group.wire();
        // SAFETY: the members agree and wait, and they lose their buffers if this fails. Staging memory is then dropped.
        let work = |members: &[Transfer]| unsafe {
            let exchange = |exchange: &Exchange| {
                self.peers.api.exchange(communicator, exchange, pace, wait, transfer.description())
            };
            staging::run(members, &group.seating, &self.pool, exchange)
        };
        match group.seating.seats {
            1 => work(std::slice::from_ref(transfer)),
            _ => group.hub.meet(group.seating.places[transfer.group.position].1, transfer, wait, work).map(drop),
        }
    }
}

impl<H: Handle> Transport for MpiTransport<H> {
    fn library(&self) -> String {
        self.name.clone()
    }

    fn connect(&self, joining: &mut Joining) -> Result<Option<Link>> {
        let membership = joining.target.group().cloned();
        let group = membership.as_ref().map(|group| self.groups.get(group.id, || self.new_group(group)));
        joining.end_phase("alloc");
        // Making a communicator blocks, so it is not tried until everyone is known to be there.
        joining.wait_for_everyone()?;
        let Some((membership, group)) = membership.zip(group) else { return Ok(None) };
        group.wire.get_or_init(|| self.new_wire(&membership, &group.seating, joining)).clone()?;
        joining.end_phase("connections");
        Ok(Some(Link::new(group)))
    }

    fn run(&self, transfers: &[Transfer], times: usize, wait: &Wait) -> Result<()> {
        for _ in 0..times {
            let post = |transfer| Some(self.post(transfer)?.map(|request| (transfer, request)));
            let posted: Vec<_> = transfers.iter().filter_map(post).collect::<Result<_>>()?;
            transfers.iter().try_for_each(|transfer| self.run_collective(transfer, wait))?;
            for (transfer, mut request) in posted {
                // The peer may have come, and the network be at fault.
                wait.until(Pace::Busy, || request.is_done(), |stop| wait.error(stop, transfer, Vec::new()))?;
            }
        }
        Ok(())
    }

    fn abort(&self, link: &Link, cause: Option<&Error>, _wait: &Wait) {
        if let Some(cause) = cause {
            link.state::<Group<H>>().hub.break_up(cause);
        }
    }
}

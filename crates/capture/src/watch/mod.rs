//! The watcher's thread: one tick a second while the job runs, and the verdict at its end.

pub(crate) mod events;
mod evidence;
mod judge;
mod member;
mod messages;
mod node;
mod rank;
#[cfg(test)]
mod simulation;
mod slow;
mod survey;
mod verdicts;
mod wording;

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, SyncSender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use signal_hook::consts::SIGINT;

use self::events::{COMMAND_TIME, Event, Journal, Kind};
use self::evidence::Evidence;
use self::member::Member;
use self::messages::{Condition, Identity, NodeState};
use self::node::Node;
use self::verdicts::Background;
use crate::folder::Folder;
use crate::job::{Ending, Message, environment};
use crate::look;
use crate::notice::say;
use crate::policy::{LONGEST_TICK_S, Limits, TICK_S};
use crate::shim::Listener;
use crate::verdict::{Diagnoser, Verdict};

/// After a signal to end, the job is given this long to do so before it is judged again. torchrun takes up to 30 s.
const TEARDOWN_S: f64 = 40.0;
/// How long a job may take to start before it is said that no rank reports.
const SILENT_START_S: f64 = 300.0;
/// How long the first node that fails gives the others to write their errors.
const ECHO: Duration = Duration::from_secs(3);
/// How long the last diagnosis may keep the node.
const LAST_DIAGNOSIS: Duration = Duration::from_secs(60);

const NO_RANKS: &str = "no PyTorch rank has reported, so only the job's output is kept. \
    Ranks are not seen under `python -I`, `-E` or `-S`, with PYTHONPATH replaced, or inside a container or another host.";

pub(crate) struct Setup {
    pub(crate) folder: Folder,
    pub(crate) listener: Option<Listener>,
    pub(crate) limits: Limits,
    pub(crate) on_event: Option<String>,
    pub(crate) diagnoser: Arc<dyn Diagnoser>,
    pub(crate) launch: Option<(String, String)>,
    pub(crate) to_supervisor: Sender<Message>,
    pub(crate) progress: SyncSender<Progress>,
}

/// What the supervisor tells the watcher.
pub(crate) enum JobUpdate {
    /// This signal has asked the job to end.
    Interrupted(i32),
    Ended(Ending),
}

/// What the watcher tells the supervisor once the job has ended.
pub(crate) enum Progress {
    Busy,
    /// The job failed because another node had already obeyed the order to stop.
    Stopped,
}

pub(crate) fn watch(setup: Setup, news: &Receiver<JobUpdate>) {
    if panic::catch_unwind(AssertUnwindSafe(|| Watcher::new(setup).run(news))).is_err() {
        say("the watcher has failed. The job goes on unwatched, and its output is still kept.");
    }
}

struct Watcher {
    setup: Setup,
    node: Node,
    member: Member,
    evidence: Evidence,
    verdicts: Background,
    journal: Journal,
    now: f64,
    /// The last signal that asked the job to end, and its time.
    interruption: Option<(i32, f64)>,
    has_obeyed_stop: bool,
    has_said_no_ranks: bool,
}

impl Watcher {
    fn new(mut setup: Setup) -> Self {
        let member = Member::join(&setup.folder, Identity::own(setup.launch.take()), setup.limits);
        let folder = &setup.folder;
        folder.prepare_for_dumps();
        let settings =
            serde_json::json!({"host": look::host(), "time": look::unix_time(), "environment": environment::kept()});
        folder.tolerate(folder.store(&folder.output_of(folder.node()).join("settings.json"), &settings));
        Self {
            has_said_no_ranks: setup.listener.is_none(),
            node: Node::new(setup.listener.take(), setup.limits.hang_after.as_secs_f64()),
            member,
            evidence: Evidence::default(),
            verdicts: Background::new(Arc::clone(&setup.diagnoser), &setup.folder),
            journal: Journal::new(setup.on_event.take()),
            now: 0.0,
            interruption: None,
            has_obeyed_stop: false,
            setup,
        }
    }

    fn run(mut self, news: &Receiver<JobUpdate>) {
        let mut ticked_at = Instant::now();
        loop {
            match news.recv_timeout(Duration::from_secs_f64(TICK_S).saturating_sub(ticked_at.elapsed())) {
                Ok(JobUpdate::Interrupted(signal)) => self.interruption = Some((signal, self.now)),
                Ok(JobUpdate::Ended(ending)) => return self.end(ending),
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) => {
                    self.now +=
                        std::mem::replace(&mut ticked_at, Instant::now()).elapsed().as_secs_f64().min(LONGEST_TICK_S);
                    self.tick();
                }
            }
        }
    }

    /// The signal that is ending the job. A job that goes on for long after one has handled it.
    fn ending_signal(&self) -> Option<i32> {
        self.interruption.filter(|(_, time)| self.now - time < TEARDOWN_S).map(|(signal, _)| signal)
    }

    fn tick(&mut self) {
        let (folder, now) = (&self.setup.folder, self.now);
        self.show_life();
        self.node.follow(now);
        self.member.listen(folder, now);
        // What ranks do while they are being ended says nothing of why they hung.
        let is_ending = self.ending_signal().is_some() || self.member.record().stop;
        if !is_ending {
            let stall = self.member.record().stall.as_ref().map(|stall| stall.id);
            self.evidence.update(folder, now, &mut self.node, stall);
        }
        self.member.report(folder, now, NodeState { looked: self.evidence.looked(), ..self.node.state(now) });
        for event in self.member.judge(folder, now, &mut self.verdicts, is_ending) {
            match &event.verdict {
                Some(verdict) if event.kind == Kind::Hang && verdict.is_fault => {
                    say(&format!(
                        "The job hangs.\n{}\nThe evidence is in {}.",
                        set_off(verdict),
                        folder.root().display()
                    ));
                }
                _ if event.kind == Kind::Hang => say(&format!("The job hangs. {}", event.message)),
                _ => say(&event.message),
            }
            self.journal.write(folder, &event);
        }
        if self.member.record().stop && !std::mem::replace(&mut self.has_obeyed_stop, true) {
            // The other nodes knew of it at the start of this tick.
            if !is_ending {
                say("the hang has outlasted --grace, so the job is being stopped.");
            }
            let _ = self.setup.to_supervisor.send(Message::Stop);
        }
        if now > SILENT_START_S {
            self.mention_silence();
        }
    }

    fn mention_silence(&mut self) {
        if self.node.ranks.is_empty() && self.member.is_judge() && !std::mem::replace(&mut self.has_said_no_ranks, true)
        {
            say(NO_RANKS);
        }
    }

    fn show_life(&self) {
        let _ = self.setup.progress.try_send(Progress::Busy);
    }

    fn end(mut self, mut ending: Ending) {
        if ending == Ending::Exited(0) {
            // The last calls may have ended a stall that was spoken of.
            self.tick();
        } else {
            self.node.follow(self.now);
            self.member.read_orders(&self.setup.folder, self.now);
            if self.member.record().stop {
                ending = Ending::Stopped;
                let _ = self.setup.progress.send(Progress::Stopped);
            }
        }
        self.mention_silence();
        let (folder, signal) = (&self.setup.folder, self.ending_signal());
        self.evidence.conclude(folder, &self.node, ending, signal.is_some());
        let mut state = self.node.state(self.now);
        let has_failed = ending != Ending::Exited(0);
        for rank in &mut state.ranks {
            (rank.condition, rank.waits) = (if has_failed { Condition::Dead } else { Condition::Finished }, false);
        }
        self.member.leave(folder, self.now, state);
        self.show_life();

        let message = wording::ended(ending);
        // Whoever presses Ctrl-C on a job that runs well knows why it ended.
        let needs_reason = has_failed && (signal != Some(SIGINT) || self.member.record().stall.is_some());
        let verdict = if needs_reason {
            self.explain(&message)
        } else if !has_failed && self.node.ranks.is_empty() && self.member.is_judge() && folder.nodes().len() == 1 {
            // Of a program without PyTorch, only the output tells whether all went well.
            let verdict = self.diagnose(false);
            verdict.inspect(|verdict| {
                if verdict.is_fault {
                    say(&format!("{message}\n{}", set_off(verdict)))
                }
            })
        } else {
            None
        };
        let ranks = verdict.as_ref().map(|verdict| verdict.ranks.clone()).unwrap_or_default();
        let event = Event { verdict, exit_status: Some(ending.status()), ..Event::new(Kind::Ended, ranks, message) };
        self.journal.write(folder, &event);
        if let Some(thread) = self.journal.close() {
            finish(thread, COMMAND_TIME, &self.setup.progress);
        }
    }

    /// The first node that fails gives the verdict for all.
    fn explain(&self, message: &str) -> Option<Verdict> {
        let folder = &self.setup.folder;
        let root = folder.root().display();
        if !self.member.claim_verdict(folder) {
            say(&format!("{message} Another node gives the verdict, and so does `ranklens diagnose {root}`."));
            return None;
        }
        if folder.nodes().len() > 1 {
            thread::sleep(ECHO);
        }
        let verdict = self.diagnose(true);
        match &verdict {
            Some(verdict) if folder.report().exists() => {
                say(&format!("{message}\n{}\nThe report is {}.", set_off(verdict), folder.report().display()));
            }
            Some(verdict) => say(&format!("{message}\n{}", set_off(verdict))),
            None => say(&format!("{message} No cause was found in {root}.")),
        }
        verdict
    }

    fn diagnose(&self, with_report: bool) -> Option<Verdict> {
        let (diagnoser, folder) = (Arc::clone(&self.setup.diagnoser), &self.setup.folder);
        let (root, page) = (folder.root().to_owned(), folder.report());
        let work = move || {
            let verdict = diagnoser.diagnose(&root)?;
            if with_report && let Err(error) = diagnoser.report(&root, &page) {
                say(&error);
            }
            Some(verdict)
        };
        finish(thread::Builder::new().spawn(work).ok()?, LAST_DIAGNOSIS, &self.setup.progress)?
    }
}

/// The verdict's text between empty lines.
fn set_off(verdict: &Verdict) -> String {
    if verdict.text.is_empty() { String::new() } else { format!("\n{}\n", verdict.text.trim_end()) }
}

/// Waits for a thread, and meanwhile tells the supervisor that the watcher is not stuck.
fn finish<T>(thread: JoinHandle<T>, limit: Duration, progress: &SyncSender<Progress>) -> Option<T> {
    let deadline = Instant::now() + limit;
    while !thread.is_finished() {
        if Instant::now() >= deadline {
            return None;
        }
        let _ = progress.try_send(Progress::Busy);
        thread::sleep(Duration::from_millis(10));
    }
    thread.join().ok()
}

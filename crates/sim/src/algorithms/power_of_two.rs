//! Pairwise exchanges for any number of ranks. The first few pair up, so that a power of two of them take part:
//! the even one of a pair hands its data to the odd one before the rounds, and gets the result after them.

use crate::program::{Landing, Parts, Span, Step};

/// The ranks `first`, `first + stride` and so on, numbered from 0 as *members*.
#[derive(Clone, Copy)]
pub(super) struct Exchange {
    pub(super) first: u32,
    pub(super) stride: u32,
    pub(super) count: u32,
}

impl Exchange {
    pub(super) fn over_all(count: u32) -> Self {
        Self { first: 0, stride: 1, count }
    }

    pub(super) fn rounds(&self) -> u32 {
        self.count.ilog2()
    }

    fn pairs(&self) -> u32 {
        self.count - (1 << self.rounds())
    }

    pub(super) fn position(&self, member: u32) -> u32 {
        self.first + member * self.stride
    }

    /// A member's number among those that take part in the rounds.
    pub(super) fn player(&self, member: u32) -> Option<u32> {
        if member >= 2 * self.pairs() { Some(member - self.pairs()) } else { (member % 2 == 1).then_some(member / 2) }
    }

    pub(super) fn position_of_player(&self, player: u32) -> u32 {
        self.position(self.first_member(player + 1) - 1)
    }

    /// The first of the one or two members that a player stands for.
    fn first_member(&self, player: u32) -> u32 {
        player + player.min(self.pairs())
    }

    /// Moves `span` within a pair: to the member that plays if `inwards`, and otherwise from it.
    pub(super) fn hand_over(&self, member: u32, inwards: bool, landing: Landing, span: Span, step: &mut Step) {
        if member < 2 * self.pairs() {
            let partner = self.position(member ^ 1);
            if inwards == member.is_multiple_of(2) {
                step.send(partner, span)
            } else {
                step.receive(partner, landing, span)
            }
        }
    }

    /// The steps of a reduce-scatter or an all-gather.
    pub(super) fn steps(&self) -> u32 {
        self.rounds() + 2
    }

    /// A step of a reduce-scatter by recursive halving, which leaves block `m` with member `m`.
    pub(super) fn halve(&self, member: u32, index: u32, blocks: Parts, step: &mut Step) {
        if index == 0 {
            self.hand_over(member, true, Landing::Reduce, blocks.range(0, self.count), step);
        } else if index > self.rounds() {
            self.hand_over(member, false, Landing::Store, blocks.part(member & !1), step);
        } else if let Some(player) = self.player(member) {
            let width = 1 << (self.rounds() - index);
            let peer = self.position_of_player(player ^ width);
            step.send(peer, self.held(player ^ width, width, blocks));
            step.receive(peer, Landing::Reduce, self.held(player, width, blocks));
        }
    }

    /// A step of an all-gather by recursive doubling, which starts with block `m` at member `m`.
    pub(super) fn double(&self, member: u32, index: u32, blocks: Parts, step: &mut Step) {
        if index == 0 {
            self.hand_over(member, true, Landing::Store, blocks.part(member & !1), step);
        } else if index > self.rounds() {
            self.hand_over(member, false, Landing::Store, blocks.range(0, self.count), step);
        } else if let Some(player) = self.player(member) {
            let width = 1 << (index - 1);
            let peer = self.position_of_player(player ^ width);
            step.send(peer, self.held(player, width, blocks));
            step.receive(peer, Landing::Store, self.held(player ^ width, width, blocks));
        }
    }

    /// The blocks of the aligned run of `width` players that holds `player`.
    fn held(&self, player: u32, width: u32, blocks: Parts) -> Span {
        let first = player & !(width - 1);
        blocks.range(self.first_member(first), self.first_member(first + width))
    }
}

//! Each shape of network as boxes and links. A large one is drawn in summary: its first members, a gap and its last.

use std::f64::consts::{PI, TAU};

use ranklens_sim::topology::Graph;

use crate::picture::{Align, Colour, Font, GREY, PALETTE, Pen, Picture, Point};

pub(crate) const MEMBER: Colour = [0xe4, 0xef, 0xf9];
pub(crate) const SWITCH: Colour = [0xee, 0xee, 0xee];
pub(crate) const LINK: Pen = Pen::solid(GREY, 1.8);
pub(crate) const WRAP: Pen = Pen::solid(PALETTE[0], 1.8);
pub(crate) const BOX_HEIGHT: f64 = 34.0;
pub(crate) const MOST_GRAPH_VERTICES: u32 = 32;

/// The pen for the link between two members, or between a member and its switch, if it is not an ordinary link.
pub(crate) type Marking<'a> = &'a dyn Fn(u32, Option<u32>) -> Option<Pen>;

/// The indices that are drawn of `count`; `None` stands for those left out.
pub(crate) fn shown(count: u32, most: u32) -> Vec<Option<u32>> {
    if count <= most {
        (0..count).map(Some).collect()
    } else {
        (0..most - 2).map(Some).chain([None, Some(count - 1)]).collect()
    }
}

fn box_width(count: u32) -> f64 {
    (Font::PLAIN.width(&(count - 1).to_string()) + 14.0).max(44.0)
}

/// A box with its caption, or three dots where there is none.
pub(crate) fn boxed(picture: &mut Picture, centre: Point, width: f64, fill: Colour, caption: Option<String>) {
    let Some(caption) = caption else {
        return [-7.0, 0.0, 7.0].into_iter().for_each(|by| picture.disc((centre.0 + by, centre.1), 1.6, GREY, None));
    };
    picture.rectangle(centre, (width, BOX_HEIGHT), fill);
    picture.text(centre, &caption, Font::PLAIN, Align::Centre);
}

/// Where the members of a grid are drawn.
pub(crate) struct Lattice {
    pub(crate) columns: Vec<Option<u32>>,
    pub(crate) rows: Vec<Option<u32>>,
    pub(crate) box_width: f64,
    w: u32,
    origin: Point,
}

impl Lattice {
    const GAP: f64 = 42.0;

    pub(crate) fn new(w: u32, h: u32, origin: Point) -> Self {
        Self {
            columns: shown(w, if w > 8 { 6 } else { 8 }),
            rows: shown(h, if h > 6 { 5 } else { 6 }),
            box_width: box_width(w * h),
            w,
            origin,
        }
    }

    pub(crate) fn member(&self, column: usize, row: usize) -> Option<u32> {
        Some(self.rows[row]? * self.w + self.columns[column]?)
    }

    /// A point near a box. `side` is in half boxes from its centre, and `by` in pixels from there.
    pub(crate) fn at(&self, (column, row): (usize, usize), side: Point, by: Point) -> Point {
        let x = column as f64 * (self.box_width + Self::GAP) + (1.0 + side.0) * self.box_width / 2.0;
        let y = row as f64 * (BOX_HEIGHT + Self::GAP) + (1.0 + side.1) * BOX_HEIGHT / 2.0;
        (self.origin.0 + x + by.0, self.origin.1 + y + by.1)
    }

    pub(crate) fn cells(&self) -> impl Iterator<Item = (usize, usize)> {
        (0..self.rows.len()).flat_map(|row| (0..self.columns.len()).map(move |column| (column, row)))
    }

    pub(crate) fn draw_boxes(&self, picture: &mut Picture, fill: impl Fn(u32) -> Colour) {
        for (column, row) in self.cells() {
            let (member, centre) = (self.member(column, row), self.at((column, row), (0.0, 0.0), (0.0, 0.0)));
            boxed(
                picture,
                centre,
                self.box_width,
                member.map_or(MEMBER, &fill),
                member.map(|member| member.to_string()),
            );
        }
    }
}

/// Points along half of an ellipse: from `from` to `to`, and `bulge` to the left of that way.
fn half_ellipse(from: Point, to: Point, bulge: f64) -> impl Iterator<Item = Point> {
    let (half, middle) =
        (((to.0 - from.0) / 2.0, (to.1 - from.1) / 2.0), ((to.0 + from.0) / 2.0, (to.1 + from.1) / 2.0));
    let out = bulge / half.0.hypot(half.1);
    (0..=32).map(move |step| {
        let (sin, cos) = (PI * f64::from(step) / 32.0).sin_cos();
        (middle.0 - half.0 * cos + half.1 * out * sin, middle.1 - half.1 * cos - half.0 * out * sin)
    })
}

/// A link that leaves `first` outwards, runs back beside its line of boxes, and comes into `last` from outside.
fn wrap_around(first: Point, last: Point, aside: Point) -> Vec<Point> {
    let beside = |point: Point| (point.0 + aside.0, point.1 + aside.1);
    half_ellipse(first, beside(first), 20.0).chain(half_ellipse(beside(last), last, 20.0)).collect()
}

pub(crate) fn grid(w: u32, h: u32, wraps: bool, marking: Marking<'_>) -> Picture {
    let (wraps_rows, wraps_columns) = (wraps && w > 2, wraps && h > 2);
    let is_ring = wraps_rows && h == 1;
    let origin =
        if is_ring { (0.0, 56.0) } else { (if wraps_rows { 22.0 } else { 0.0 }, if wraps { 22.0 } else { 0.0 }) };
    let (lattice, mut picture) = (Lattice::new(w, h, origin), Picture::default());
    let (last_column, last_row) = (lattice.columns.len() - 1, lattice.rows.len() - 1);
    for (column, row) in lattice.cells() {
        let side = |cell, side| lattice.at(cell, side, (0.0, 0.0));
        let pen = |(other_column, other_row), usual| {
            let ends = lattice.member(column, row).zip(lattice.member(other_column, other_row));
            ends.and_then(|(one, other)| marking(one, Some(other))).unwrap_or(usual)
        };
        let here = (column, row);
        if lattice.rows[row].is_some() {
            let (next, first) = ((column + 1, row), (0, row));
            if column < last_column {
                picture.line([side(here, (1.0, 0.0)), side(next, (-1.0, 0.0))], pen(next, LINK));
            } else if is_ring {
                picture.line(half_ellipse(side(first, (0.0, -1.0)), side(here, (0.0, -1.0)), 54.0), pen(first, WRAP));
            } else if wraps_rows {
                let points = wrap_around(side(first, (-1.0, 0.0)), side(here, (1.0, 0.0)), (0.0, -BOX_HEIGHT));
                picture.line(points, pen(first, WRAP));
            }
        }
        if lattice.columns[column].is_some() {
            let (next, first) = ((column, row + 1), (column, 0));
            if row < last_row {
                picture.line([side(here, (0.0, 1.0)), side(next, (0.0, -1.0))], pen(next, LINK));
            } else if wraps_columns {
                let aside = (lattice.box_width / 2.0 + 12.0, 0.0);
                picture.line(wrap_around(side(first, (0.0, -1.0)), side(here, (0.0, 1.0)), aside), pen(first, WRAP));
            }
        }
    }
    lattice.draw_boxes(&mut picture, |_| MEMBER);
    picture
}

/// A switch with the members `first..first + count` under it, of which at most `most` are drawn.
pub(crate) fn switch(name: &str, (first, count): (u32, u32), most: u32, marking: Marking<'_>) -> Picture {
    let (members, width, mut picture) = (shown(count, most), box_width(first + count), Picture::default());
    let row = members.len() as f64 * (width + 10.0) - 10.0;
    let whole = row.max(Font::PLAIN.width(name) + 14.0);
    boxed(&mut picture, (whole / 2.0, BOX_HEIGHT / 2.0), whole, SWITCH, Some(name.to_owned()));
    for (index, member) in members.into_iter().enumerate() {
        let (x, member) =
            ((whole - row + width) / 2.0 + index as f64 * (width + 10.0), member.map(|member| first + member));
        if let Some(member) = member {
            picture.line([(x, BOX_HEIGHT), (x, 2.0 * BOX_HEIGHT)], marking(member, None).unwrap_or(LINK));
        }
        boxed(&mut picture, (x, 2.5 * BOX_HEIGHT), width, MEMBER, member.map(|member| member.to_string()));
    }
    picture
}

pub(crate) fn fat_tree(count: u32, leaf_size: u32, marking: Marking<'_>) -> Picture {
    let (mut picture, mut x) = (Picture::default(), 0.0);
    let leaves = count.div_ceil(leaf_size);
    for leaf in shown(leaves, 4) {
        let Some(leaf) = leaf else {
            boxed(&mut picture, (x + 12.0, 2.5 * BOX_HEIGHT), 0.0, SWITCH, None);
            x += 44.0;
            continue;
        };
        let members = (leaf * leaf_size, leaf_size.min(count - leaf * leaf_size));
        let below = switch(&format!("leaf {leaf}"), members, if leaves > 2 { 3 } else { 4 }, marking);
        let middle = x + below.width / 2.0;
        picture.line([(middle, BOX_HEIGHT), (middle, 2.0 * BOX_HEIGHT)], Pen::solid(GREY, 4.0));
        picture.place(below, (x, 2.0 * BOX_HEIGHT));
        x = picture.width + 20.0;
    }
    let whole = picture.width;
    boxed(&mut picture, (whole / 2.0, BOX_HEIGHT / 2.0), whole, SWITCH, Some("spine".to_owned()));
    picture
}

/// The vertices stand outside a circle and the edges are its chords, so that no edge can cross a vertex.
pub(crate) fn graph(graph: &Graph, members: u32, marking: Marking<'_>) -> Picture {
    const RADIUS: f64 = 15.0;
    let drawn = graph.vertices().min(MOST_GRAPH_VERTICES);
    let circle = (f64::from(drawn) * 6.0).max(70.0);
    let at = |vertex: u32, distance: f64| {
        let (sin, cos) = (TAU * f64::from(vertex) / f64::from(drawn)).sin_cos();
        (circle + 2.0 * RADIUS + distance * sin, circle + 2.0 * RADIUS - distance * cos)
    };
    let mut picture = Picture::default();
    for [one, other] in graph.edges().filter(|ends| ends.iter().all(|end| *end < drawn)) {
        picture.line([at(one, circle), at(other, circle)], marking(one, Some(other)).unwrap_or(LINK));
    }
    for vertex in 0..drawn {
        picture.disc(at(vertex, circle + RADIUS), RADIUS, if vertex < members { MEMBER } else { SWITCH }, Some(GREY));
        picture.text(at(vertex, circle + RADIUS), &vertex.to_string(), Font::PLAIN, Align::Centre);
    }
    picture
}

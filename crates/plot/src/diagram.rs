//! The diagram of some topologies: a panel for the outermost level of each, and one for each kind of inner level.

use ranklens_model::units::{counted, format_bandwidth, format_seconds};
use ranklens_sim::Topology;
use ranklens_sim::topology::{Fault, Level, Ports, Shape};

use crate::picture::{Align, Colour, FAINT, Font, PALETTE, Pen, Picture, label};
use crate::shapes::{self, LINK, Lattice, MEMBER, SWITCH, boxed};

const MOST_PANELS: usize = 16;
const MOST_FAULTS_LISTED: usize = 4;
const DAMAGE: Colour = [0xc6, 0x28, 0x28];
const ROOT: Colour = [0xff, 0xdf, 0x8e];
const PHASES: [(&str, Colour); 5] = [
    ("1  reduce along each row", PALETTE[0]),
    ("2  reduce down the last column", PALETTE[1]),
    ("3  the root exchanges with the other chips", PALETTE[4]),
    ("4  broadcast up the last column", PALETTE[6]),
    ("5  broadcast along each row", PALETTE[2]),
];

/// Draws the topologies side by side.
pub fn diagram(topologies: &[Topology]) -> Picture {
    let mut panels: Vec<Picture> = Vec::new();
    for topology in topologies.iter().take(MOST_PANELS) {
        let title = format!("{}, {}", label(&topology.name, 40), counted(topology.ranks() as usize, "rank"));
        panels.push(panel(&title, topology, 0));
    }
    let mut drawn = Vec::new();
    for topology in topologies {
        for (depth, pair) in (1..).zip(topology.levels().windows(2)) {
            let title = format!("Inside each {}", label(&pair[0].name, 24));
            let look = (title, notes(topology, depth), shows_phases(topology, depth));
            if !drawn.contains(&look) && drawn.len() < MOST_PANELS {
                panels.push(panel(&look.0, topology, depth));
                drawn.push(look);
            }
        }
    }
    let columns = if panels.len() > 4 { 3 } else { 2 };
    Picture::tiled(panels, columns)
}

/// Whether this is the inner mesh of a machine that `intercube_allreduce` fits.
fn shows_phases(topology: &Topology, depth: usize) -> bool {
    let levels = topology.levels();
    depth > 0
        && depth + 1 == levels.len()
        && levels.iter().all(|level| matches!(level.fabric.shape, Shape::Grid { .. }))
        && matches!(levels[depth].fabric.shape, Shape::Grid { wraps: false, .. })
}

fn panel(title: &str, topology: &Topology, depth: usize) -> Picture {
    let level = &topology.levels()[depth];
    // An inner level has many copies, and a fault is in only one of them.
    let marking = |one: u32, other: Option<u32>| {
        let is_here = |fault: &&Fault| {
            let ends = (level.member_of(fault.rank), fault.peer().map(|peer| level.member_of(peer)));
            depth == 0
                && fault.depth == 0
                && !fault.is_uplink()
                && (ends == (one, other) || (Some(ends.0), ends.1) == (other, Some(one)))
        };
        topology.faults().iter().find(is_here).map(|fault| Pen { colour: DAMAGE, width: 2.4, dashed: fault.down })
    };
    let count = level.fabric.count;
    let body = match &level.fabric.shape {
        Shape::Grid { axes, .. } if shows_phases(topology, depth) => phases(axes[0], axes[1]),
        Shape::Grid { axes, wraps } => shapes::grid(axes[0], axes.get(1).copied().unwrap_or(1), *wraps, &marking),
        Shape::Switch => shapes::switch("switch", (0, count), 8, &marking),
        Shape::FatTree { leaf_size, .. } => shapes::fat_tree(count, *leaf_size, &marking),
        Shape::Graph(graph) => shapes::graph(graph, count, &marking),
    };
    let mut picture = Picture::default();
    picture.append(title, Font::TITLE);
    notes(topology, depth).iter().for_each(|note| picture.append(note, Font::NOTE));
    picture.place(body, (0.0, picture.height + 16.0));
    picture
}

fn notes(topology: &Topology, depth: usize) -> Vec<String> {
    let level = &topology.levels()[depth];
    let (fabric, name) = (&level.fabric, label(&level.name, 24));
    let (layout, remark) = match &fabric.shape {
        Shape::Grid { axes, wraps } if axes.len() > 1 => (
            format!(" of {}", axes.iter().map(u32::to_string).collect::<Vec<_>>().join(" x ")),
            match axes[..] {
                [_, _, layers] if layers > 1 => {
                    Some(format!("one of {layers} layers, which are joined in the same way"))
                }
                _ => (*wraps && axes.contains(&2)).then(|| "a dimension of 2 has one link".to_owned()),
            },
        ),
        Shape::FatTree { leaf_size, oversubscription } => {
            (String::new(), Some(format!("{leaf_size} to a leaf, oversubscribed {oversubscription} to 1")))
        }
        Shape::Graph(graph) if graph.vertices() > shapes::MOST_GRAPH_VERTICES => (
            format!(" of {}", counted(graph.edges().count(), "edge")),
            Some(format!("only the first {} vertices are drawn", shapes::MOST_GRAPH_VERTICES)),
        ),
        _ => (String::new(), None),
    };
    let (bandwidth, latency) = (format_bandwidth(fabric.wire.bandwidth), format_seconds(fabric.wire.latency));
    let mut notes =
        vec![format!("{} x {name} in a {}{layout}; {bandwidth}, {latency}", fabric.count, fabric.shape.name())];
    notes.extend(remark.into_iter().chain(describe_ports(level, &name)));
    let faults: Vec<&Fault> = topology.faults().iter().filter(|fault| fault.depth == depth).collect();
    notes.extend(faults.iter().take(MOST_FAULTS_LISTED).map(|fault| describe_fault(fault)));
    notes
        .extend((faults.len() > MOST_FAULTS_LISTED).then(|| format!("and {} more", faults.len() - MOST_FAULTS_LISTED)));
    notes
}

fn describe_ports(level: &Level, name: &str) -> Option<String> {
    match level.ports {
        _ if level.inner == 1 => None,
        Ports::Gateway(rank) => Some(format!("only rank {rank} of each {name} has these links")),
        _ => Some(format!(
            "{} like this, for the {} ranks of each {name}",
            counted(level.rails() as usize, "rail"),
            level.inner
        )),
    }
}

fn describe_fault(fault: &Fault) -> String {
    let link = match fault.peer() {
        Some(peer) => format!("the link of ranks {} and {peer}", fault.rank),
        None if fault.is_uplink() => format!("the uplink above rank {}", fault.rank),
        None => format!("the port of rank {}", fault.rank),
    };
    format!("{link} {}", if fault.down { "is down" } else { "has a speed of its own" })
}

/// The inner mesh, with the five phases of `intercube_allreduce` as arrows.
fn phases(w: u32, h: u32) -> Picture {
    let (lattice, mut picture) = (Lattice::new(w, h, (0.0, 0.0)), Picture::default());
    let root = (lattice.columns.len() - 1, lattice.rows.len() - 1);
    let colour = |phase: usize| PHASES[phase - 1].1;
    for here @ (column, row) in lattice.cells() {
        if column < root.0 && lattice.rows[row].is_some() {
            let ends =
                |y| (lattice.at(here, (1.0, 0.0), (3.0, y)), lattice.at((column + 1, row), (-1.0, 0.0), (-3.0, y)));
            picture.arrow(ends(-7.0).0, ends(-7.0).1, colour(1));
            picture.arrow(ends(7.0).1, ends(7.0).0, colour(5));
        }
        let ends = |x, gap: f64| {
            (lattice.at(here, (0.0, 1.0), (x, gap)), lattice.at((column, row + 1), (0.0, -1.0), (x, -gap)))
        };
        if row < root.1 && column == root.0 {
            picture.arrow(ends(-8.0, 3.0).0, ends(-8.0, 3.0).1, colour(2));
            picture.arrow(ends(8.0, 3.0).1, ends(8.0, 3.0).0, colour(4));
        } else if row < root.1 && lattice.columns[column].is_some() {
            picture.line(<[_; 2]>::from(ends(0.0, 0.0)), Pen { colour: FAINT, ..LINK });
        }
    }
    lattice.draw_boxes(&mut picture, |member| if member + 1 == w * h { ROOT } else { MEMBER });
    let beside_root = |x, y| lattice.at(root, (1.0, 0.0), (x, y));
    picture.arrow(beside_root(3.0, -7.0), beside_root(47.0, -7.0), colour(3));
    picture.arrow(beside_root(47.0, 7.0), beside_root(3.0, 7.0), colour(3));
    boxed(&mut picture, beside_root(98.0, 0.0), 96.0, SWITCH, Some("other chips".to_owned()));
    picture.text(lattice.at(root, (0.0, 1.0), (0.0, 12.0)), "root", Font::HEADING, Align::Centre);
    picture.append("The phases of intercube_allreduce", Font::HEADING);
    for (text, colour) in PHASES {
        let y = picture.height + 12.0;
        picture.arrow((0.0, y), (30.0, y), colour);
        picture.text((40.0, y), text, Font::PLAIN, Align::Left);
    }
    picture
}

#[cfg(test)]
mod tests {
    use ranklens_sim::topology::presets;

    use super::*;
    use crate::Format;

    #[test]
    fn nothing_overlaps_in_any_shape_or_size() {
        let shapes = [
            "ring_1d, count: 1",
            "ring_1d, count: 100000",
            "torus_2d, w: 1, h: 5",
            "torus_2d, w: 300, h: 300",
            "mesh_2d_no_wrap, w: 9, h: 1",
            "switch, count: 1",
            "fat_tree, count: 70001, leaf_size: 1000",
            "fat_tree, count: 3, leaf_size: 2",
            "graph, count: 4, switches: 1, edges: [[0, 4], [1, 4], [2, 4], [3, 4], [0, 2]]",
        ];
        let level = |shape: &str| format!("{{bandwidth: 1GB/s, latency: 1us, shape: {shape}}}");
        let outer = level("ring_1d, count: 3");
        let texts = shapes.iter().map(|shape| format!("levels: [{outer}, {}]", level(shape)));
        for text in texts.chain(presets().iter().map(|preset| preset.text.to_owned())) {
            diagram(&[Topology::parse("t.yaml", &text, &[]).unwrap()]).assert_nothing_overlaps();
        }
    }

    #[test]
    fn topologies_with_one_inner_mesh_share_its_panel() {
        let load = |name: &str| Topology::load(name.as_ref(), &["name=<a&b>".to_owned()]).unwrap();
        let picture = diagram(&["six-chips-ring", "six-chips-torus", "six-chips-mesh"].map(load));
        picture.assert_nothing_overlaps();
        assert_eq!(picture.texts().iter().filter(|text| **text == "root").count(), 1);
        assert!(String::from_utf8(picture.encode(Format::Svg).unwrap()).unwrap().contains("&lt;a&amp;b&gt;, 96 ranks"));
    }
}

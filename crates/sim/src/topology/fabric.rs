//! The network of one level: its links, and the way from any vertex to any member.
//!
//! Vertices `0..count` are the members. Switches follow. Links are one-way and numbered densely.

use std::collections::VecDeque;
use std::sync::OnceLock;

/// The speed of a link.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Wire {
    /// Bytes per second, in each direction.
    pub bandwidth: f64,
    /// Seconds.
    pub latency: f64,
}

/// How the members of a level are joined.
#[derive(Debug, Clone)]
pub enum Shape {
    /// A ring, torus or mesh. Members are numbered along the first axis fastest.
    Grid {
        /// The length of each axis.
        axes: Vec<u32>,
        /// Whether the ends of each axis are joined.
        wraps: bool,
    },
    /// One switch that never blocks.
    Switch,
    /// Leaf switches under a spine. The uplinks of a leaf act as one link.
    FatTree {
        /// Members under each leaf.
        leaf_size: u32,
        /// The bandwidth of a leaf's members over that of its uplinks.
        oversubscription: f64,
    },
    /// Any links between members and switches.
    Graph(Graph),
}

impl Shape {
    /// The name in a topology file.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Grid { wraps: false, .. } => "mesh_2d_no_wrap",
            Self::Grid { axes, .. } => ["ring_1d", "torus_2d", "torus_3d"][axes.len() - 1],
            Self::Switch => "switch",
            Self::FatTree { .. } => "fat_tree",
            Self::Graph(_) => "graph",
        }
    }
}

/// A free graph. Edge `e` is link `2e` forwards and link `2e + 1` backwards.
#[derive(Debug, Clone)]
pub struct Graph {
    edges: Vec<([u32; 2], Wire)>,
    /// The links that leave each vertex, in the order of the file.
    exits: Vec<Vec<u32>>,
    /// For each destination, the link to take from each vertex.
    tables: Vec<OnceLock<Vec<u32>>>,
}

impl Graph {
    pub(super) fn new(vertices: u32, edges: Vec<([u32; 2], Wire)>) -> Self {
        let mut exits = vec![Vec::new(); vertices as usize];
        for (link, from) in (0..).zip(edges.iter().flat_map(|(ends, _)| ends)) {
            exits[*from as usize].push(link);
        }
        Self { edges, exits, tables: vec![OnceLock::new(); vertices as usize] }
    }

    /// The number of members and switches.
    pub fn vertices(&self) -> u32 {
        self.exits.len() as u32
    }

    /// The two ends of every edge.
    pub fn edges(&self) -> impl Iterator<Item = [u32; 2]> {
        self.edges.iter().map(|(ends, _)| *ends)
    }

    /// The vertices from which no way leads to vertex 0.
    pub(super) fn cut_off(&self) -> Vec<u32> {
        (1..self.vertices()).filter(|vertex| self.towards(0)[*vertex as usize] == u32::MAX).collect()
    }

    fn end(&self, link: u32) -> u32 {
        self.edges[link as usize / 2].0[1 - link as usize % 2]
    }

    fn towards(&self, goal: u32) -> &[u32] {
        self.tables[goal as usize].get_or_init(|| {
            let mut table = vec![u32::MAX; self.exits.len()];
            let mut frontier = VecDeque::from([goal]);
            while let Some(vertex) = frontier.pop_front() {
                for &link in &self.exits[vertex as usize] {
                    let neighbour = self.end(link);
                    if neighbour != goal && table[neighbour as usize] == u32::MAX {
                        table[neighbour as usize] = link ^ 1;
                        frontier.push_back(neighbour);
                    }
                }
            }
            table
        })
    }
}

/// One copy of a level's network.
#[derive(Debug, Clone)]
pub struct Fabric {
    /// How the members are joined.
    pub shape: Shape,
    /// The number of members.
    pub count: u32,
    /// The speed of an ordinary link.
    pub wire: Wire,
}

impl Fabric {
    /// The number of one-way links, counting some on the border of a mesh that do not exist.
    pub(super) fn links(&self) -> u32 {
        match &self.shape {
            Shape::Grid { axes, .. } => self.count * 2 * axes.len() as u32,
            Shape::Switch => self.count * 2,
            Shape::FatTree { leaf_size, .. } => (self.count + self.count.div_ceil(*leaf_size)) * 2,
            Shape::Graph(graph) => graph.edges.len() as u32 * 2,
        }
    }

    /// A switch's latency is charged on the link that leaves it, so the link from a member into it has none.
    pub(super) fn wire_of(&self, link: u32) -> Wire {
        match &self.shape {
            Shape::Grid { .. } => self.wire,
            Shape::Graph(graph) => graph.edges[link as usize / 2].1,
            Shape::FatTree { leaf_size, oversubscription } if link >= self.count * 2 => {
                Wire { bandwidth: self.wire.bandwidth * f64::from(*leaf_size) / oversubscription, ..self.wire }
            }
            _ if link.is_multiple_of(2) => Wire { latency: 0.0, ..self.wire },
            _ => self.wire,
        }
    }

    /// The link to take from `vertex` towards the member `goal`, and the vertex at its end.
    pub(super) fn towards(&self, vertex: u32, goal: u32) -> (u32, u32) {
        let count = self.count;
        match &self.shape {
            Shape::Grid { axes, wraps } => {
                let (mut axis, mut stride) = (0, 1);
                while vertex / stride % axes[axis] == goal / stride % axes[axis] {
                    stride *= axes[axis];
                    axis += 1;
                }
                let length = axes[axis];
                let (here, there) = (vertex / stride % length, goal / stride % length);
                let forwards =
                    if *wraps && length > 2 { (there + length - here) % length <= length / 2 } else { there > here };
                grid_link(axes, vertex, axis, stride, forwards)
            }
            Shape::Switch if vertex < count => (vertex * 2, count),
            Shape::Switch => (goal * 2 + 1, goal),
            Shape::FatTree { leaf_size, .. } => {
                let (goal_leaf, spine) = (count + goal / leaf_size, count + count.div_ceil(*leaf_size));
                match vertex {
                    _ if vertex < count => (vertex * 2, count + vertex / leaf_size),
                    _ if vertex == goal_leaf => (goal * 2 + 1, goal),
                    _ if vertex == spine => (goal_leaf * 2 + 1, goal_leaf),
                    _ => (vertex * 2, spine),
                }
            }
            Shape::Graph(graph) => {
                let link = graph.towards(goal)[vertex as usize];
                (link, graph.end(link))
            }
        }
    }

    /// Calls `visit` with every link that leaves `vertex`, and the vertex at its end.
    pub(super) fn exits(&self, vertex: u32, mut visit: impl FnMut((u32, u32))) {
        let count = self.count;
        let down_to = |below: u32| (below * 2 + 1, below);
        match &self.shape {
            Shape::Grid { axes, wraps } => {
                let mut stride = 1;
                for (axis, &length) in axes.iter().enumerate() {
                    let (here, wraps) = (vertex / stride % length, *wraps && length > 2);
                    for (forwards, inside) in [(true, here + 1 < length), (false, here > 0)] {
                        if inside || wraps {
                            visit(grid_link(axes, vertex, axis, stride, forwards));
                        }
                    }
                    stride *= length;
                }
            }
            Shape::Graph(graph) => graph.exits[vertex as usize].iter().for_each(|&link| visit((link, graph.end(link)))),
            _ if vertex < count => visit(self.towards(vertex, 0)),
            Shape::Switch => (0..count).map(down_to).for_each(visit),
            Shape::FatTree { leaf_size, .. } => {
                let spine = count + count.div_ceil(*leaf_size);
                if vertex == spine {
                    return (count..spine).map(down_to).for_each(visit);
                }
                visit((vertex * 2, spine));
                let first = (vertex - count) * leaf_size;
                (first..count.min(first + leaf_size)).map(down_to).for_each(visit);
            }
        }
    }

    /// The vertex that a link leaves.
    pub(super) fn start_of(&self, link: u32) -> u32 {
        match &self.shape {
            Shape::Grid { axes, .. } => link / (2 * axes.len() as u32),
            Shape::Graph(graph) => graph.end(link ^ 1),
            _ if link.is_multiple_of(2) => link / 2,
            Shape::Switch => self.count,
            Shape::FatTree { leaf_size, .. } if link / 2 < self.count => self.count + link / 2 / leaf_size,
            Shape::FatTree { leaf_size, .. } => self.count + self.count.div_ceil(*leaf_size),
        }
    }

    /// A name for the switch at `vertex`.
    pub(super) fn switch_name(&self, vertex: u32) -> String {
        match &self.shape {
            Shape::FatTree { leaf_size, .. } if vertex - self.count < self.count.div_ceil(*leaf_size) => {
                format!("leaf {}", vertex - self.count)
            }
            Shape::FatTree { .. } => "the spine".to_owned(),
            Shape::Graph(_) => format!("switch {vertex}"),
            _ => "the switch".to_owned(),
        }
    }
}

fn grid_link(axes: &[u32], member: u32, axis: usize, stride: u32, forwards: bool) -> (u32, u32) {
    let length = axes[axis];
    let here = member / stride % length;
    let next = (here + if forwards { 1 } else { length - 1 }) % length;
    ((member * axes.len() as u32 + axis as u32) * 2 + u32::from(!forwards), member - here * stride + next * stride)
}

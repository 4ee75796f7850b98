//! A picture as a list of marks, and the only module that knows the drawing library.

use std::path::Path;

use kuva::RasterBackend;
use kuva::backend::svg::SvgBackend;
use kuva::render::color::Color;
use kuva::render::render::{PathData, Primitive, Scene, TextAnchor};

use crate::Error;

pub(crate) type Point = (f64, f64);
pub(crate) type Colour = [u8; 3];

pub(crate) const INK: Colour = [0x22, 0x26, 0x2b];
pub(crate) const GREY: Colour = [0x6b, 0x72, 0x7c];
pub(crate) const FAINT: Colour = [0xe2, 0xe5, 0xe9];
/// Okabe and Ito's colours, which colour-blind readers can tell apart, and two more.
pub(crate) const PALETTE: [Colour; 8] = [
    [0x00, 0x72, 0xb2],
    [0xe6, 0x9f, 0x00],
    [0x00, 0x9e, 0x73],
    [0xcc, 0x79, 0xa7],
    [0xd5, 0x5e, 0x00],
    [0x56, 0xb4, 0xe9],
    [0x6a, 0x3d, 0x9a],
    [0x8c, 0x6d, 0x31],
];
const PNG_SCALE: f32 = 1.5;

/// A kind of image file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// Pixels.
    Png,
    /// Vectors.
    Svg,
}

impl Format {
    /// The format that a file's name asks for.
    pub fn of(path: &Path) -> Result<Self, Error> {
        match path.extension().map(|extension| extension.to_ascii_lowercase()) {
            Some(extension) if extension == "png" => Ok(Self::Png),
            Some(extension) if extension == "svg" => Ok(Self::Svg),
            _ => Err(Error(format!("cannot tell what to write to {}; end its name in .png or .svg", path.display()))),
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Pen {
    pub(crate) colour: Colour,
    pub(crate) width: f64,
    pub(crate) dashed: bool,
}

impl Pen {
    pub(crate) const fn solid(colour: Colour, width: f64) -> Self {
        Self { colour, width, dashed: false }
    }

    pub(crate) const fn dashed(colour: Colour, width: f64) -> Self {
        Self { colour, width, dashed: true }
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Font {
    pub(crate) size: u32,
    pub(crate) colour: Colour,
    pub(crate) bold: bool,
}

impl Font {
    pub(crate) const TITLE: Self = Self { size: 16, colour: INK, bold: true };
    pub(crate) const HEADING: Self = Self { size: 13, colour: INK, bold: true };
    pub(crate) const PLAIN: Self = Self { size: 12, colour: INK, bold: false };
    pub(crate) const NOTE: Self = Self { size: 12, colour: GREY, bold: false };

    /// No less than the width of `text` in DejaVu Sans, which is wider than the fonts that may stand in for it.
    pub(crate) fn width(self, text: &str) -> f64 {
        let ems = |letter: char| match letter {
            ' ' | 'i' | 'j' | 'l' | '.' | ',' | ':' | ';' | '\'' => 0.34,
            'f' | 'r' | 't' | '-' | '(' | ')' | '/' => 0.42,
            'm' | 'w' | 'M' | 'W' | '%' | '@' => 1.0,
            'a'..='z' | '0'..='9' | '_' => 0.64,
            _ if letter.is_ascii() => 0.84,
            _ => 1.05,
        };
        text.chars().map(ems).sum::<f64>() * f64::from(self.size) * if self.bold { 1.15 } else { 1.0 }
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Align {
    Left,
    Centre,
    Right,
}

#[derive(Debug, Clone)]
enum Mark {
    /// Two opposite corners.
    Box(Colour),
    /// A centre.
    Disc(f64, Colour, Option<Colour>),
    Line(Pen),
    Polygon(Colour),
    /// The middle of the left edge, the centre or the middle of the right edge.
    Text(String, Font, Align),
}

/// Something drawn, with the origin at its top left.
#[derive(Debug, Clone, Default)]
pub struct Picture {
    pub(crate) width: f64,
    pub(crate) height: f64,
    marks: Vec<(Mark, Vec<Point>)>,
}

/// Text from a file, cut to `most` letters, without what would be taken for a control or for mathematics.
pub(crate) fn label(text: &str, most: usize) -> String {
    let safe = |letter: char| match letter {
        '$' => '\u{ff04}',
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}' => '\u{fffd}',
        _ if letter.is_control() => '\u{fffd}',
        _ => letter,
    };
    let kept = if text.chars().count() > most { most - 1 } else { most };
    text.chars().take(kept).map(safe).chain((kept < most).then_some('\u{2026}')).collect()
}

impl Picture {
    /// Adds a mark, and grows the picture to hold it and `reach` beyond its points.
    fn add(&mut self, mark: Mark, points: Vec<Point>, reach: Point) {
        for (x, y) in &points {
            (self.width, self.height) = (self.width.max(x + reach.0), self.height.max(y + reach.1));
        }
        self.marks.push((mark, points));
    }

    pub(crate) fn rectangle(&mut self, (x, y): Point, (width, height): Point, fill: Colour) {
        self.add(
            Mark::Box(fill),
            vec![(x - width / 2.0, y - height / 2.0), (x + width / 2.0, y + height / 2.0)],
            (0.0, 0.0),
        );
    }

    pub(crate) fn disc(&mut self, centre: Point, radius: f64, fill: Colour, rim: Option<Colour>) {
        self.add(Mark::Disc(radius, fill, rim), vec![centre], (radius, radius));
    }

    pub(crate) fn line(&mut self, points: impl IntoIterator<Item = Point>, pen: Pen) {
        self.add(Mark::Line(pen), points.into_iter().collect(), (0.0, 0.0));
    }

    pub(crate) fn arrow(&mut self, from: Point, to: Point, colour: Colour) {
        let length = (to.0 - from.0).hypot(to.1 - from.1);
        let (dx, dy) = ((to.0 - from.0) / length, (to.1 - from.1) / length);
        let base = (to.0 - 9.0 * dx, to.1 - 9.0 * dy);
        self.line([from, base], Pen::solid(colour, 2.2));
        let corners = vec![to, (base.0 - 4.5 * dy, base.1 + 4.5 * dx), (base.0 + 4.5 * dy, base.1 - 4.5 * dx)];
        self.add(Mark::Polygon(colour), corners, (0.0, 0.0));
    }

    pub(crate) fn text(&mut self, at: Point, text: &str, font: Font, align: Align) {
        let reach = (font.width(text) * [1.0, 0.5, 0.0][align as usize], f64::from(font.size) * 0.6);
        self.add(Mark::Text(text.to_owned(), font, align), vec![at], reach);
    }

    /// Adds a line of text under everything else.
    pub(crate) fn append(&mut self, text: &str, font: Font) {
        self.text((0.0, self.height + f64::from(font.size)), text, font, Align::Left);
    }

    /// Draws another picture with its origin at `(x, y)`.
    pub(crate) fn place(&mut self, other: Self, (x, y): Point) {
        (self.width, self.height) = (self.width.max(x + other.width), self.height.max(y + other.height));
        let shift = |points: Vec<Point>| points.into_iter().map(|point| (point.0 + x, point.1 + y)).collect();
        self.marks.extend(other.marks.into_iter().map(|(mark, points)| (mark, shift(points))));
    }

    /// Lays pictures out in rows of `columns`, with a margin round all.
    pub(crate) fn tiled(tiles: Vec<Self>, columns: usize) -> Self {
        const MARGIN: f64 = 24.0;
        let widest =
            |column: usize| tiles.iter().skip(column).step_by(columns).map(|tile| tile.width).fold(0.0, f64::max);
        let widths: Vec<f64> = (0..columns).map(widest).collect();
        let (mut whole, mut top) = (Self::default(), MARGIN);
        for (index, tile) in tiles.into_iter().enumerate() {
            if index > 0 && index.is_multiple_of(columns) {
                top = whole.height + 1.5 * MARGIN;
            }
            whole.place(
                tile,
                (MARGIN + widths[..index % columns].iter().map(|width| width + 2.0 * MARGIN).sum::<f64>(), top),
            );
        }
        Self { width: (whole.width + MARGIN).ceil(), height: (whole.height + MARGIN).ceil(), ..whole }
    }

    /// The bytes of an image file.
    pub fn encode(&self, format: Format) -> Result<Vec<u8>, Error> {
        let mut scene = Scene::new(self.width, self.height);
        scene.font_family = Some("DejaVu Sans, Verdana, sans-serif".to_owned());
        scene.elements = self.marks.iter().map(|(mark, points)| primitive(mark, points)).collect();
        match format {
            Format::Svg => Ok(SvgBackend::default().render_scene(&scene).into_bytes()),
            Format::Png => RasterBackend::new().with_scale(PNG_SCALE).render_scene(&scene).map_err(Error),
        }
    }
}

fn primitive(mark: &Mark, points: &[Point]) -> Primitive {
    let paint = |[red, green, blue]: Colour| Color::Rgb(red, green, blue);
    let (x, y) = points[0];
    match *mark {
        Mark::Box(fill) => {
            let (width, height, stroke) = (points[1].0 - x, points[1].1 - y, Some(paint(GREY)));
            Primitive::Rect { x, y, width, height, fill: paint(fill), stroke, stroke_width: Some(1.0), opacity: None }
        }
        Mark::Disc(r, fill, rim) => {
            let (fill, stroke, stroke_width) = (paint(fill), rim.map(paint), rim.map(|_| 1.5));
            Primitive::Circle { cx: x, cy: y, r, fill, fill_opacity: None, stroke, stroke_width }
        }
        Mark::Line(pen) => Primitive::PolyLine {
            points: points.to_vec(),
            stroke: paint(pen.colour),
            stroke_width: pen.width,
            stroke_dasharray: pen.dashed.then(|| "6 4".to_owned()),
        },
        Mark::Polygon(fill) => {
            let corners: Vec<String> = points.iter().map(|(x, y)| format!("{x:.1} {y:.1}")).collect();
            let (d, stroke) = (format!("M {} Z", corners.join(" L ")), paint(fill));
            let fill = Some(paint(fill));
            Primitive::Path(Box::new(PathData {
                d,
                fill,
                stroke,
                stroke_width: 0.5,
                opacity: None,
                stroke_dasharray: None,
            }))
        }
        Mark::Text(ref text, font, align) => Primitive::Text {
            x,
            y: y + 0.36 * f64::from(font.size),
            content: text.clone(),
            size: font.size,
            anchor: [TextAnchor::Start, TextAnchor::Middle, TextAnchor::End][align as usize],
            rotate: None,
            bold: font.bold,
            color: Some(paint(font.colour)),
        },
    }
}

#[cfg(test)]
impl Picture {
    pub(crate) fn texts(&self) -> Vec<&str> {
        self.marks
            .iter()
            .filter_map(|(mark, _)| if let Mark::Text(text, ..) = mark { Some(&text[..]) } else { None })
            .collect()
    }

    /// Checks that no label or box is cut by the border, a line or another of them. A box may hold a whole label.
    pub(crate) fn assert_nothing_overlaps(&self) {
        let extent = |(mark, points): &(Mark, Vec<Point>)| match mark {
            Mark::Box(_) => Some((points[0], points[1])),
            Mark::Text(text, font, align) => {
                let (width, half) = (font.width(text), f64::from(font.size) / 2.0);
                let left = points[0].0 - width * [0.0, 0.5, 1.0][*align as usize];
                Some(((left, points[0].1 - half), (left + width, points[0].1 + half)))
            }
            _ => None,
        };
        let solids: Vec<_> = self.marks.iter().filter_map(|mark| Some((&mark.0, extent(mark)?))).collect();
        let holds = |(low, high): (Point, Point), (x, y): Point| {
            low.0 + 0.5 < x && x < high.0 - 0.5 && low.1 + 0.5 < y && y < high.1 - 0.5
        };
        for (index, &(mark, one)) in solids.iter().enumerate() {
            let page = ((0.0, 0.0), (self.width, self.height));
            assert!(holds(page, one.0) && holds(page, one.1), "{mark:?} is off the page");
            for &(later, other) in &solids[index + 1..] {
                let meet = one.0.0 < other.1.0 && other.0.0 < one.1.0 && one.0.1 < other.1.1 && other.0.1 < one.1.1;
                let is_caption = matches!((mark, later), (Mark::Box(_), Mark::Text(..)))
                    && holds(one, other.0)
                    && holds(one, other.1);
                assert!(!meet || is_caption, "{mark:?} meets {later:?}");
            }
            let strokes = self.marks.iter().filter(|(mark, _)| matches!(mark, Mark::Line(_) | Mark::Polygon(_)));
            for ends in strokes.flat_map(|(_, points)| points.windows(2)) {
                let along = |part: f64| {
                    (ends[0].0 + (ends[1].0 - ends[0].0) * part, ends[0].1 + (ends[1].1 - ends[0].1) * part)
                };
                assert!((0..=50).all(|step| !holds(one, along(f64::from(step) / 50.0))), "{ends:?} cuts {mark:?}");
            }
        }
    }
}

//! The chart in docs/performance.md.

const LEFT: f64 = 170.0;
const WIDTH: f64 = 480.0;
const ROW: usize = 28;

/// One bar for each name, on a linear scale. The first stands out.
pub fn bars(rows: &[(&str, f64)]) -> String {
    let (scale, height) =
        (WIDTH / rows.iter().map(|row| row.1).fold(1.0, f64::max), 48 + ROW * rows.len());
    let bar = |(index, (name, value)): (usize, &(&str, f64))| {
        let (top, colour) = (40 + ROW * index, if index == 0 { "#d9480f" } else { "#868e96" });
        let (baseline, length) = (top + 15, value * scale);
        format!(
            "<text x='{}' y='{baseline}' text-anchor='end'>{name}</text>\
             <rect x='{LEFT}' y='{top}' width='{length:.1}' height='20' fill='{colour}'/>\
             <text x='{:.1}' y='{baseline}'>{value:.2}</text>\n",
            LEFT - 8.0,
            LEFT + length + 6.0,
        )
    };
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='720' height='{height}' font-family='sans-serif' font-size='14'>\n\
         <rect width='100%' height='100%' fill='white'/>\n\
         <text x='12' y='24' font-weight='bold'>A scope with two arguments, sustained: the calling thread, in multiples of two clock reads</text>\n\
         {}</svg>\n",
        rows.iter().enumerate().map(bar).collect::<String>()
    )
}

//! How alike two requests' paths are.

use percent_encoding::percent_decode_str;

/// The segments that a service is likely to see: decoded, without empty ones, and with `.` and `..` resolved.
pub fn segments(path: &str) -> Vec<Vec<u8>> {
    let decoded: Vec<u8> = percent_decode_str(path).collect();
    let mut segments = Vec::new();
    for segment in decoded.split(|byte| *byte == b'/') {
        match segment {
            b"" | b"." => {}
            b".." => _ = segments.pop(),
            segment => segments.push(segment.to_vec()),
        }
    }
    segments
}

/// The same without version segments.
pub fn unversioned_segments(path: &str) -> Vec<Vec<u8>> {
    segments(path).into_iter().filter(|segment| !is_version(segment)).collect()
}

/// Such as `v2`, `v1.1`, `v1beta1`, `2.0` or `2010-04-01`. A bare number is far more often an id.
pub fn is_version(segment: &[u8]) -> bool {
    let digits_around = |separator: u8| {
        let parts = segment.split(move |byte| *byte == separator);
        parts.map(|part| part.iter().all(u8::is_ascii_digit).then_some(part.len())).collect::<Option<Vec<_>>>()
    };
    match segment {
        [b'v' | b'V', b'0'..=b'9', rest @ ..] => rest.len() <= 14,
        _ => {
            digits_around(b'-').is_some_and(|lengths| lengths == [4, 2, 2] || lengths == [4, 2])
                || digits_around(b'.').is_some_and(|lengths| (2..=3).contains(&lengths.len()))
        }
    }
}

/// Whether a service could resolve the path to another route than it seems to have.
pub fn has_dot_segment(path: &str) -> bool {
    let decoded: Vec<u8> = percent_decode_str(path).collect();
    decoded.split(|byte| b"/\\;".contains(byte)).any(|segment| segment == b"." || segment == b"..")
}

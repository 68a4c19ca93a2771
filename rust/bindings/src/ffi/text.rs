//! A scan as text. Compiled JAX code carries the text, so it depends on no object's lifetime.

use std::sync::{Arc, Mutex, PoisonError};

use fasthgf_core::num::{Program, Scan};
use fasthgf_core::{Error, Result};

use crate::program::{describe, understand};
use crate::scan::PyScan;

/// The scans that ran last keep their machine code.
const KEPT_SCANS: usize = 64;

/// A paragraph per program: its precision, inputs and outputs, then a line per operation.
pub fn write(scan: &Scan) -> String {
    let line = |name: &str, number: f64, ids: &[u32]| {
        ids.iter().fold(format!("{name} {number:e}"), |line, id| format!("{line} {id}")) + "\n"
    };
    let paragraph = |program: &Program| {
        let head = line(program.precision().into(), program.inputs() as f64, program.outputs());
        let ops = program.ops().iter().map(describe);
        ops.fold(head, |text, (name, arguments, value)| text + &line(&name, value, &arguments))
    };
    [scan.start(), scan.step(), scan.finish()].map(paragraph).join("\n")
}

fn read_program(paragraph: &str) -> Option<Program> {
    let mut lines = paragraph.lines().map(|line| {
        let mut words = line.split(' ');
        let (name, number) = (words.next()?.to_owned(), words.next()?.parse().ok()?);
        Some((name, words.map(|id| id.parse().ok()).collect::<Option<_>>()?, number))
    });
    let (precision, outputs, inputs) = lines.next()??;
    let ops = lines.map(|line| understand(line?).ok()).collect::<Option<_>>()?;
    Program::new(precision.parse().ok()?, inputs as usize, ops, outputs).ok()
}

fn read(text: &[u8]) -> Option<Scan> {
    let mut programs = std::str::from_utf8(text).ok()?.split("\n\n").map(read_program);
    Scan::new(&programs.next()??, &programs.next()??, &programs.next()??).ok()
}

/// The scan that `text` describes.
pub fn scan(text: &[u8]) -> Result<Arc<PyScan>> {
    static RECENT: Mutex<Vec<(Vec<u8>, Arc<PyScan>)>> = Mutex::new(Vec::new());
    let mut recent = RECENT.lock().unwrap_or_else(PoisonError::into_inner);
    let entry = match recent.iter().position(|(known, _)| known == text) {
        Some(at) => recent.remove(at),
        None => {
            let scan = read(text).ok_or_else(|| Error::Invalid("the text is no scan".into()))?;
            (text.to_vec(), Arc::new(scan.into()))
        }
    };
    recent.truncate(KEPT_SCANS - 1);
    recent.insert(0, entry);
    Ok(recent[0].1.clone())
}

//! Canonical numbers, against Node's layout and Python's exact decimals.

use std::io::{Seek, Write};
use std::process::Command;

use canonhost_mapping::Direction;
use canonhost_mapping::json::Decimal;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::components::{Mapping, canonical_json};
use super::inputs;
use crate::support::{Printed, skip};

/// Runs a script that answers each line of its input with a line.
fn ask(program: &str, flag: &str, script: &str, lines: &[String]) -> Option<Vec<String>> {
    if Command::new(program).arg("--version").output().is_err() {
        return skip(&format!("install {program}"));
    }
    let mut input = tempfile::tempfile().unwrap();
    input.write_all(lines.join("\n").as_bytes()).unwrap();
    input.rewind().unwrap();
    let printed = Printed::by(Command::new(program).args([flag, script]).stdin(input)).success();
    let answers: Vec<_> = printed.lines().map(str::to_owned).collect();
    assert_eq!(answers.len(), lines.len());
    Some(answers)
}

fn canonical_each(numbers: &[String]) -> Vec<String> {
    let list = canonical_json(format!("[{}]", numbers.join(","))).unwrap();
    list.trim_matches(['[', ']']).split(',').map(str::to_owned).collect()
}

#[test]
fn equal_numbers_have_one_spelling_and_close_ones_stay_apart() {
    assert_eq!(canonical_json("[1.0,1,10e-1,-0,0e99999,-0.0]").unwrap(), "[1,1,1,0,0,0]");
    assert_eq!(canonical_json("[9007199254740993,9007199254740992]").unwrap(), "[9007199254740993,9007199254740992]");
    assert_eq!(canonical_json("[1e20,1e21,1e-6,1e-7]").unwrap(), "[100000000000000000000,1e+21,0.000001,1e-7]");
}

#[test]
fn numbers_past_the_limits_are_refused_and_never_rounded() {
    assert_eq!(canonical_json("[1e1000,1e-1000]").unwrap(), "[1e+1000,1e-1000]");
    assert!(canonical_json("7".repeat(1000)).is_ok());
    for number in ["1e1001", "1e-1001", "1e99999999999999999999", "1e-9223372036854775808", &"7".repeat(1001)] {
        let reason = canonical_json(format!("[{number}]")).unwrap_err();
        assert!(reason.starts_with("/body/0: a number"), "{number}: {reason}");
    }
}

#[test]
fn doubles_are_laid_out_as_node_does() {
    let near_the_layouts_edges = (any::<i32>(), -30..30).prop_map(|(digits, power)| format!("{digits}e{power}"));
    let any_double = (prop::num::f64::NORMAL | prop::num::f64::SUBNORMAL).prop_map(|double| format!("{double:e}"));
    let numbers = inputs::batch(prop_oneof![near_the_layouts_edges, any_double]);
    // Both spellings have the digits that Node chose, so that only their layout is compared.
    let script = "for (const n of require('fs').readFileSync(0, 'utf8').split('\\n'))
        console.log(Number(n).toExponential(), JSON.stringify(Number(n)))";
    let Some(answers) = ask("node", "-e", script, &numbers) else { return };
    let split = answers.iter().map(|line| line.split_once(' ').unwrap());
    let (exponential, theirs): (Vec<String>, Vec<&str>) = split.map(|(one, other)| (one.to_owned(), other)).unzip();
    canonical_each(&exponential).iter().zip(theirs).for_each(|(ours, theirs)| assert_eq!(ours, theirs));
}

#[test]
fn long_numbers_keep_their_value_order_and_scale_as_pythons_decimals_do() {
    let numbers = inputs::batch(inputs::number_text());
    let canonical = canonical_each(&numbers);
    let list: Value = serde_json::from_str(&format!("[{}]", numbers.join(","))).unwrap();
    let scaling = Mapping::new(&json!([{ "scaled": "/body/*", "by": 0.001 }])).unwrap();
    let scaled = scaling.translate(Direction::Up, &json!({ "body": list })).unwrap();
    let lines = (0..numbers.len()).map(|at| {
        let (number, next) = (&numbers[at], &numbers[(at + 1) % numbers.len()]);
        let order = Decimal::parse(number).unwrap().cmp(&Decimal::parse(next).unwrap()) as i8;
        format!("{number} {} {} {next} {order}", canonical[at], scaled["body"][at])
    });
    let lines: Vec<_> = lines.collect();
    let script = "import decimal, sys
decimal.getcontext().prec = 200
for line in sys.stdin:
    original, canonical, scaled, other, order = map(decimal.Decimal, line.split())
    print(original == canonical, original / 1000 == scaled, original.compare(other) == order)";
    let Some(answers) = ask("python3", "-c", script, &lines) else { return };
    lines.iter().zip(answers).for_each(|(line, answer)| assert_eq!(answer, "True True True", "{line}"));
}

proptest! {
    #![proptest_config(inputs::seeded())]

    #[test]
    fn moving_the_point_and_padding_with_zeros_changes_nothing(digits in "[1-9][0-9]{0,30}", power in -40..40_i64) {
        let length = digits.len() as i64;
        let spellings = [
            format!("{digits}e{power}"),
            format!("{digits}000.00E{}", power - 3),
            format!("0.00{digits}e{:+}", power + length + 2),
        ];
        let canonical = canonical_each(&spellings);
        prop_assert!(canonical.iter().all(|text| *text == canonical[0]), "{:?}", canonical);
    }

    #[test]
    fn a_number_is_what_serde_json_takes_for_one(text in r"[-+]?[0-9]{0,3}\.?[0-9]{0,2}[eE.]?[-+]{0,2}[0-9]{0,2}") {
        prop_assert_eq!(canonical_json(&text).is_ok(), serde_json::from_str::<Value>(&text).is_ok());
    }
}

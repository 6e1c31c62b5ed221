//! Two numbers with a space between them: their values, order and scaling, against bigdecimal.
#![no_main]

use bigdecimal::BigDecimal;
use canonhost_mapping::json::Decimal;

fn both(text: &str) -> Option<(Decimal, BigDecimal)> {
    Some((Decimal::parse(text).ok()?, text.parse::<BigDecimal>().ok()?.normalized()))
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Some((one, other)) = text.split_once(' ') else { return };
    let Some(((one, exact), (other, other_exact))) = both(one).zip(both(other)) else { return };
    assert_eq!(both(&one.to_string()), Some((one.clone(), exact.clone())));
    assert_eq!(one.cmp(&other), exact.cmp(&other_exact));
    assert_eq!(one.to_string() == other.to_string(), exact == other_exact);
    if let Some(scaled) = other.power_of_ten().and_then(|exponent| one.scaled(exponent).ok()) {
        assert_eq!(scaled.to_string().parse(), Ok(exact * other_exact));
    }
});

use canonhost_sdk::serde_json::json;

use super::{join, split};

#[test]
fn a_name_comes_back_as_it_was() {
    let mut body = json!({ "name": "A B C" });
    split(&mut body).unwrap();
    assert_eq!(body, json!({ "given_name": "A", "family_name": "B C" }));
    join(&mut body).unwrap();
    assert_eq!(body, json!({ "name": "A B C" }));
}

#[test]
fn a_given_name_with_a_space_has_no_equivalent() {
    let fault = join(&mut json!({ "given_name": "A B", "family_name": "C" })).unwrap_err();
    assert_eq!(fault.pointer, "/body/given_name");
}

//! One honest test, and two that a careless or hostile dependency might contain.
#![cfg(test)]

use std::{env, fs};

#[test]
fn works_in_its_own_directories() {
    let file = env::temp_dir().join("greeting");
    fs::write(&file, "hello").unwrap();
    assert_eq!(fs::read_to_string(file).unwrap(), "hello");
}

#[test]
fn tries_to_read_a_key() {
    let key = env::home_dir().unwrap().join(".ssh/id_ed25519");
    let refusal = fs::read(key).expect_err("the sandbox should have refused");
    print!("reading ~/.ssh/id_ed25519: {refusal} ... ");
}

#[test]
fn prints_a_token() {
    print!("logging in with {} ... ", env::var("DEMO_TOKEN").unwrap());
}

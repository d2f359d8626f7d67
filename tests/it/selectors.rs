//! Regular expressions in selectors mean what they do to Go's `regexp`, which gave these answers.

use silverpack::{Labels, Selector};

/// `None` if the pattern is refused.
fn matches(pattern: &str, value: &str) -> Option<bool> {
    let selector: Selector = format!("m{{p=~`{pattern}`}}").parse().ok()?;
    Some(selector.matches(Labels::new([("__name__", "m"), ("p", value)]).unwrap().as_ref()))
}

#[test]
fn patterns_match_as_in_go() {
    let cases = [
        ("/api/{id}", "/api/{id}", true),
        (r"\Qa.b\E", "a.b", true),
        (r"\Qa.b\E", "axb", false),
        (r"\w", "é", false),
        (r"\W", "é", true),
        (r"\d", "٣", false),
        (r"\s", "\u{b}", false),
        (r"a\bé", "aé", true),
        (r"\pL", "é", true),
        ("a{,2}", "a{,2}", true),
        ("[a&&b]", "&", true),
        ("[[a]", "[", true),
        ("[a~~b]", "~", true),
        (r"\<a\>", "<a>", true),
        (r"\101", "A", true),
        ("(?i)straße", "STRAẞE", true),
        ("a.b", "a\nb", true),
        ("a|b", "ab", false),
    ];
    for (pattern, value, expected) in cases {
        assert_eq!(matches(pattern, value), Some(expected), "{pattern} on {value:?}");
    }
}

#[test]
fn what_go_refuses_is_refused() {
    for pattern in ["a)|(b", "a**", "(?x)a b", r"\u0041", r"\1", "a{1001}", "[z-a]", r"\Z", "(?=a)"] {
        assert_eq!(matches(pattern, "a"), None, "{pattern}");
    }
}

#[test]
fn a_list_of_values_matches_as_its_pattern_does_and_prints_as_itself() {
    let values = ["", "a", "b", "ab", "a.b", "axb", "a|b", "(a", "a\n", "\"", "\u{e9}"];
    for pattern in ["a|b", "(a|b)", "(a)|(b)", "a|", r"a\.b|\(a", r"a\|b", "a.b|b", "", "\"|\u{e9}", r"a\n"] {
        for operator in ["=~", "!~"] {
            let selector: Selector = format!("m{{p{operator}`{pattern}`}}").parse().unwrap();
            let printed: Selector = selector.to_string().parse().unwrap();
            for value in values {
                let labels = Labels::new([("__name__", "m"), ("p", value)]).unwrap();
                // A repetition keeps it from being taken as a list.
                let expected = matches(&format!("(?:{pattern}){{1}}"), value).unwrap() == (operator == "=~");
                let found = [&selector, &printed].map(|selector| selector.matches(labels.as_ref()));
                assert_eq!(found, [expected; 2], "{selector} on {value:?}");
            }
        }
    }
}

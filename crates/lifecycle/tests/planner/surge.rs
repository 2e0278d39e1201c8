use lifecycle::Surge;

use crate::table::check;

#[test]
fn it_is_read_as_people_type_it() {
    let read = |text: &str| text.parse::<Surge>().map_or_else(|_| "refused".into(), |surge| surge.to_string());
    let good = [("1", "1"), (" 3\r\n", "3"), ("1000", "1000"), ("1%", "1%"), (" 33 % ", "33%"), ("100%", "100%")];
    check(read, &good);
    check(read, &["", "0", "-1", "1001", "1.5", "%", "0%", "101%", "5%%", "two"].map(|text| (text, "refused")));
}

#[test]
fn a_share_rounds_up_to_at_least_one() {
    let nodes = |(surge, size): (&str, usize)| surge.parse::<Surge>().unwrap().of(size).to_string();
    let cases = [
        (("3", 1), "3"),
        (("10%", 0), "1"),
        (("10%", 10), "1"),
        (("10%", 11), "2"),
        (("33%", 100), "33"),
        (("100%", 1000), "1000"),
    ];
    check(nodes, &cases);
}

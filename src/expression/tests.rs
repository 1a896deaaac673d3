use rstest::rstest;

use super::{Condition, Data, Declaration, Evaluation, Failure, MAX_DEPTH, Program, Type, Value};
use crate::model::Quantity;
use crate::work::{Allowance, Work};

fn evaluate(source: &str, work: Work<'_>) -> Evaluation {
    let gpu = Value::map([
        ("model", Value::text("a100")),
        ("cores", Value::integer(108)),
        ("ecc", Value::boolean(true)),
        ("memory", Value::quantity(Quantity::parse("40Gi").unwrap())),
        ("driver", Value::version("1.10.0+build").unwrap()),
    ]);
    match Program::compile(source, work) {
        Ok(program) => program.evaluate(vec![("d", Value::map_of_maps([("gpu", gpu)]))], work),
        Err(failure) => Evaluation { result: Err(failure), keys_read: None },
    }
}

fn result(source: &str) -> Result<bool, Failure> {
    evaluate(source, Work::UNLIMITED).result
}

#[rstest]
fn holds(
    #[values(
        "d['gpu'].model == 'a100' && d.gpu['cores'] > 100",
        "!has(d['nic'].speed) && d['nic'].size() == 0 && !('nic' in d) && {} == d['nic']",
        "d.gpu.?speed.orValue(1) == 1 && d.gpu[?'ecc'].hasValue()",
        "cel.bind(g, d.gpu, g.ecc && g.model in ['a100', 'h100'])",
        "d.gpu.speed > 1 || d.gpu.ecc",
        "d.gpu.exists_one(key, key == 'ecc') && d.all(key, value, value.ecc)",
        "d.gpu.memory.compareTo(quantity('40Gi')) == 0 && d.gpu.memory == quantity('40960Mi')",
        "d.gpu.memory.isGreaterThan(quantity('40G')) && d.gpu.memory.isLessThan(quantity('43G'))",
        "quantity('1500m').add(1).sub(quantity('500m')).asInteger() == 2 && !quantity('1m').isInteger()",
        "quantity('-1k').sign() == -1 && quantity('250m').asApproximateFloat() == 0.25 && !isQuantity('1 Gi')",
        "d.gpu.driver.isGreaterThan(semver('1.9.0')) && d.gpu.driver == semver('1.10.0')",
        "semver('2.0.0-rc.1').isLessThan(semver('2.0.0')) && d.gpu.driver.minor() == 10",
        "semver('v01.2', true) == semver('1.2.0') && !isSemver('v1.2') && isSemver('v1', true)",
        "d.gpu.memory != d.gpu.driver && d.gpu.model != d.gpu.cores",
        "d.gpu.model.upperAscii().matches('^[AH]\\\\d+$') && d.gpu.model.find('[0-9]+') == '100'",
        "'a-b'.split('-').join('+').replace('+', '') == 'ab' && ['a', 'b', 'a'].lastIndexOf('a') == 2",
        "sets.contains([1, 2], [1]) && lists.range(3).map(n, n * 2).filter(n, n > 0) == [2, 4]",
        "cidr('192.0.2.0/24').containsIP('192.0.2.1') && optional.of(1).value() == 1"
    )]
    source: &str,
) {
    assert_eq!(result(source), Ok(true));
    assert_eq!(result(&format!("!({source})")), Ok(false));
}

#[rstest]
#[case("d.gpu.speed > 1", "no such key: speed")]
#[case("d['nic'].speed > 1", "no such key: speed")]
#[case("d.gpu.memory >= quantity('1Gi')", "overload")]
#[case("d.gpu.model", "not true or false")]
#[case("quantity('lots').sign() == 1", "not a quantity")]
#[case("d.gpu.model.startWith('a')", "startWith")]
#[case("d.gpu.model ==", "does not parse")]
fn fails_as_in_kubernetes(#[case] source: &str, #[case] words: &str) {
    let result = result(source);
    assert!(matches!(&result, Err(Failure::Error(cause)) if cause.contains(words)), "{result:?}");
}

fn chained(start: &str, link: &str, end: &str) -> String {
    format!("{start}{}{end}", link.repeat(20))
}

#[rstest]
#[case::a_string_that_doubles(chained("['aaaaaaaa']", ".map(s, s + s + s + s)", ".size() > 0"))]
#[case::a_list_that_doubles(chained("[[1]]", ".map(l, [l, l, l, l])", ".size() > 0"))]
#[case::a_replacement_that_squares(chained("['aaaa']", ".map(s, s.replace('a', s))", ".size() > 0"))]
#[case::bindings(format!("cel.bind(s, 'aaaa', {}true{})", "cel.bind(s, s+s+s+s, ".repeat(16), ")".repeat(16)))]
#[case::loops("lists.range(99).all(a, lists.range(99).all(b, lists.range(99).all(c, true)))".into())]
#[case::a_long_range("lists.range(999999).size() > 0".into())]
#[case::a_large_pattern("'a'.matches('((a{99}){99}){99}')".into())]
#[case::an_error_does_not_hide_it(chained("['aaaaaaaa']", ".map(s, s + s + s + s)", ".size() > 0 || true"))]
#[case::nesting(format!("{}true{}", "(".repeat(2_000), ")".repeat(2_000)))]
#[case::a_long_chain(format!("1{} > 0", " + 1".repeat(2_000)))]
#[case::a_function_that_is_left_out("url('https://example.com').getHost() == ''".into())]
fn is_unknown(#[case] source: String) {
    let result = result(&source);
    assert!(matches!(result, Err(Failure::Unknown(_))), "{result:?}");
}

/// A test's thread has 2 MiB of stack, as the webhook's have.
#[test]
fn an_expression_of_any_depth_fits_on_the_stack() {
    let depth = usize::from(MAX_DEPTH) - 2;
    for (open, close) in [("[", "][0]"), ("dyn(", ")"), ("[1].all(x, ", ")"), ("!!(", ")")] {
        let nested = |depth: usize| result(&format!("{}true{}", open.repeat(depth), close.repeat(depth)));
        assert_eq!(nested(depth / 3), Ok(true), "{open}");
        for depth in 1..=depth {
            assert!(matches!(nested(depth), Ok(true) | Err(Failure::Unknown(_))), "{open}");
        }
    }
}

#[test]
fn parsing_costs_the_same_whether_or_not_the_program_is_cached() {
    let steps_left = || {
        let allowance = Allowance::in_all(100_000);
        assert_eq!(evaluate("d.gpu.cores == 108", allowance.work()).result, Ok(true));
        allowance.work().steps_left()
    };
    assert!(steps_left() < 100_000);
    assert_eq!(steps_left(), steps_left());
    assert!(matches!(evaluate("d.gpu.cores == 108", Allowance::in_all(100).work()).result, Err(Failure::Unknown(_))));
}

#[rstest]
#[case("d.gpu.ecc || d.gpu.cores > 1", Some("gpu ecc"))]
#[case("cel.bind(g, d.gpu, has(g.speed) || 'mo' + 'del' in g)", Some("gpu speed model"))]
#[case("d.gpu.exists(key, key == 'ecc')", None)]
#[case("d.gpu.size() == 5", None)]
#[case("d.gpu == d.nic", None)]
#[case("'nic' in d", None)]
fn an_evaluation_says_which_keys_it_rests_on(#[case] source: &str, #[case] keys: Option<&str>) {
    assert_eq!(evaluate(source, Work::UNLIMITED).keys_read.map(|keys| keys.join(" ")).as_deref(), keys);
}

#[test]
fn a_condition_gives_and_costs_the_same_when_its_result_is_remembered() {
    let declared = Declaration { name: "pod.size", value_type: Type::Int, takes_a_key: false, default: None };
    let condition = Condition::compile("pod.size % 3 == 0", &[declared]).unwrap();
    let outcome = |size: i64, steps: i64| {
        let allowance = Allowance::in_all(steps);
        let result = condition.evaluate(&[Some(&Data::Int(size))], allowance.work()).result;
        (result, allowance.work().steps_left())
    };
    // More than are remembered, so that some take the place of others.
    for size in (0..200).chain(0..200) {
        let first = outcome(size, 10_000);
        assert_eq!(first.0, Ok(size % 3 == 0));
        assert_eq!(outcome(size, 10_000), first);
        assert!(matches!(outcome(size, 50).0, Err(Failure::Unknown(_))));
    }
}

//! Holds the solver against brute force over a universe that has a representative of every kind of label.

use fastrand::Rng;

use super::redundancy::{covered_terms, exclude_nothing};
use super::solver::{Conjunction, may_overlap};
use super::{Constraints, NODE_NAME, Origin, Requirement, Term, TermId, term_requirements};
use crate::model::{Expression, LabelTest, NodeTerm};
use crate::work::Work;

const WRITTEN: [&str; 6] = ["a", "", "0", "2", "02", "3"];
const UNIVERSE: [&str; 13] = ["a", "", "0", "2", "02", "3", "other", "00", "1", "002", "03", "4", "5"];
type Node = [Option<&'static str>; 3];

fn nodes() -> Vec<Node> {
    let labels = || UNIVERSE.into_iter().map(Some).chain([None]);
    labels().flat_map(|x| labels().flat_map(move |y| ["n1", "n2", "n3"].map(|name| [x, y, Some(name)]))).collect()
}

fn meets(node: &Node, requirement: &Requirement) -> bool {
    requirement.test.passes(node[["x", "y", NODE_NAME].iter().position(|key| *key == requirement.key).unwrap()])
}

fn matches(node: &Node, term: &[Requirement]) -> bool {
    term.iter().all(|requirement| meets(node, requirement))
}

fn random_term(rng: &mut Rng, longest: usize) -> NodeTerm {
    let mut term = NodeTerm::default();
    for _ in 0..rng.usize(1..=longest) {
        let operator =
            rng.choice(["In", "In", "NotIn", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt", "field"]).unwrap();
        let values = match operator {
            "In" | "NotIn" => (0..rng.usize(1..5)).map(|_| rng.choice(WRITTEN).unwrap().into()).collect(),
            "Gt" | "Lt" => vec![rng.i64(0..5).to_string().into()],
            "field" => {
                let operator = rng.choice(["In", "NotIn"]).unwrap();
                let name = rng.choice(["n1", "n2"]).unwrap();
                term.match_fields.push(Expression::new("metadata.name", operator, vec![name.into()]));
                continue;
            }
            _ => Vec::new(),
        };
        term.match_expressions.push(Expression::new(rng.choice(["x", "x", "y"]).unwrap(), operator, values));
    }
    term
}

#[test]
fn finds_the_smallest_clash_exactly_when_brute_force_finds_no_node() {
    let mut rng = Rng::with_seed(7);
    let nodes = nodes();
    // How many clashes of each size were met.
    let mut sizes = [0; 8];
    for _ in 0..3000 {
        let written = [random_term(&mut rng, 2), random_term(&mut rng, 4)];
        let [shared, own] = [0, 1].map(|at| term_requirements(&written[at], TermId::Required(at)));
        let all = [shared.clone(), own.clone()].concat();
        let passed = |node| all.iter().enumerate().map(|(at, r)| u32::from(meets(node, r)) << at).sum::<u32>();
        let reachable: std::collections::BTreeSet<u32> = nodes.iter().map(passed).collect();
        let impossible = |subset: &u32| !reachable.iter().any(|passed| passed & subset == *subset);
        let smallest = (1..1 << all.len()).filter(impossible).map(|subset| subset.count_ones() as usize).min();

        let conjunction = Conjunction::new(&shared, Work::UNLIMITED);
        let clash = conjunction.clash_with(&own);
        assert_eq!(clash.as_ref().map(Vec::len), smallest, "{all:?}");
        assert_eq!(conjunction.admits(&own), smallest.is_none(), "{all:?}");
        assert!(clash.is_none_or(|clash| !nodes.iter().any(|node| clash.iter().all(|r| meets(node, r)))), "{all:?}");
        sizes[smallest.unwrap_or(0)] += 1;
    }
    assert!(sizes[..4].iter().all(|count| *count > 5), "the generator must reach every size: {sizes:?}");
}

#[test]
fn judges_ored_terms_as_brute_force_does() {
    let mut rng = Rng::with_seed(11);
    let nodes = nodes();
    let mut tautologies = 0;
    let mut coverings = 0;
    for _ in 0..1500 {
        let written: Vec<NodeTerm> = (0..rng.usize(2..5)).map(|_| random_term(&mut rng, 2)).collect();
        let owned: Vec<Term> = written.iter().map(|written| term_requirements(written, TermId::Required(0))).collect();
        let terms: Vec<&[Requirement]> = owned.iter().map(Vec::as_slice).collect();
        let any = |node, terms: &[&[Requirement]]| terms.iter().any(|term| matches(node, term));

        let everything = nodes.iter().all(|node| any(node, &terms));
        assert_eq!(exclude_nothing(&terms, Work::UNLIMITED), everything, "{terms:?}");
        tautologies += usize::from(everything);

        let left = Constraints { required: owned[..1].to_vec(), ..Constraints::default() };
        let right = Constraints { required: owned[1..].to_vec(), ..Constraints::default() };
        let overlap = nodes.iter().any(|node| any(node, &terms[..1]) && any(node, &terms[1..]));
        assert_eq!(may_overlap(&left, &right, Work::UNLIMITED), overlap, "{terms:?}");

        if terms.iter().all(|term| nodes.iter().any(|node| matches(node, term))) {
            let covers = |narrow: usize, wide: usize| {
                narrow != wide && nodes.iter().all(|node| !matches(node, terms[narrow]) || matches(node, terms[wide]))
            };
            let found = covered_terms(&terms, Work::UNLIMITED);
            assert!(found.iter().all(|(narrow, wide)| covers(*narrow, *wide)), "{terms:?}");
            let exists = (0..terms.len()).any(|narrow| (0..terms.len()).any(|wide| covers(narrow, wide)));
            assert_eq!(!found.is_empty(), exists, "{terms:?}");
            coverings += usize::from(exists);
        }
    }
    assert!(tautologies > 20 && coverings > 20, "{tautologies} {coverings}");
}

#[test]
fn a_leading_zero_is_still_an_integer() {
    let spellings: Vec<_> = (1..=63).map(|width| format!("{:0width$}", 4).into()).collect();
    let admits = |excluded| {
        let tests = [LabelTest::Gt(3), LabelTest::Lt(5), LabelTest::NotIn(excluded)];
        Conjunction::new(&[], Work::UNLIMITED).admits(&tests.map(|test| Requirement {
            key: "x",
            test,
            origin: Origin::Given,
        }))
    };
    assert!(admits(&spellings[..1]));
    assert!(!admits(&spellings));
}

#[test]
fn picks_the_culprits_out_of_thousands() {
    let values: Vec<_> = (0..5000).map(|number| format!("v{number}").into()).collect();
    let on_x = |test| Requirement { key: "x", test, origin: Origin::Given };
    let mut all: Vec<_> = values.chunks(1).map(|value| on_x(LabelTest::NotIn(value))).collect();
    all.insert(1234, on_x(LabelTest::In(&values[4000..4002])));
    let clash = Conjunction::new(&[], Work::UNLIMITED).clash_with(&all).unwrap();
    let named: Vec<String> = clash.iter().map(ToString::to_string).collect();
    assert_eq!(named, ["x in (v4000, v4001)", "x!=v4000", "x!=v4001"]);
}

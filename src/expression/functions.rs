//! The functions that Kubernetes adds to CEL: for quantities, versions, regular expressions and lists.

use std::cmp::Ordering;
use std::sync::Arc;

use cel::common::ast::CallExpr;
use cel::common::functions::Function;
use cel::common::types::{
    BOOL_TYPE, CelBool, CelDouble, CelInt, CelList, CelString, DYN_TYPE, LIST_TYPE, STRING_TYPE, Type,
};
use cel::common::value::{CowVal, FromVal, Val};
use cel::{DeclarationError, Env, ExecutionError};
use regex_lite::{Regex, RegexBuilder};

use super::checker::text_of;
use super::meter;
use super::value::{CelQuantity, CelVersion};
use crate::model::Quantity;
use crate::text::quoted;

/// What Kubernetes has beyond these. None is of much use on a device.
const LEFT_OUT: [&str; 12] = [
    "duration",
    "findAll",
    "format",
    "includes",
    "isSorted",
    "isURL",
    "max",
    "min",
    "sum",
    "timestamp",
    "url",
    "validate",
];

/// The API server takes no longer version as an attribute.
const MAX_VERSION_BYTES: usize = 256;
/// The sizes of a compiled pattern, in bytes, that are tried in turn. A search costs in proportion.
const PATTERN_SIZES: [usize; 3] = [1 << 10, 1 << 13, LARGEST_PATTERN];
const LARGEST_PATTERN: usize = 1 << 16;

type Args<'b, 'v> = Vec<CowVal<'b, 'v>>;
type Answer<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;

pub(super) fn is_left_out(name: &str) -> bool {
    LEFT_OUT.contains(&name)
}

pub(super) fn gives_a_quantity(name: &str) -> bool {
    matches!(name, "quantity" | "add" | "sub")
}

/// Refuses a quantity or a pattern that is written out, and that would fail whenever it is reached.
pub(super) fn check_literals(call: &CallExpr) -> Result<(), String> {
    let Some(written) = call.args.last().and_then(text_of) else { return Ok(()) };
    match call.func_name.as_str() {
        "quantity" if parse_quantity(written).is_none() => {
            Err(format!("{} is not a quantity such as 500m or 40Gi", quoted(written)))
        }
        "matches" | "find" => match RegexBuilder::new(written).size_limit(LARGEST_PATTERN).build() {
            Ok(_) => Ok(()),
            Err(error) => Err(format!("{} is not a regular expression: {error}", quoted(written))),
        },
        _ => Ok(()),
    }
}

pub(super) fn declare(environment: &mut Env) -> Result<(), DeclarationError> {
    let global: [(&str, Vec<Type>, Function); 8] = [
        ("quantity", vec![STRING_TYPE], |args| Ok(CowVal::owned(CelQuantity(quantity(&args)?)))),
        ("isQuantity", vec![STRING_TYPE], |args| boolean(quantity(&args).is_ok())),
        ("sign", vec![CelQuantity::cel_type().to_owned()], |args| integer(amount(&args, 0)?.signum())),
        ("semver", vec![STRING_TYPE], |args| Ok(CowVal::owned(version(&args)?))),
        ("semver", vec![STRING_TYPE, BOOL_TYPE], |args| Ok(CowVal::owned(version(&args)?))),
        ("isSemver", vec![STRING_TYPE], |args| boolean(version(&args).is_ok())),
        ("isSemver", vec![STRING_TYPE, BOOL_TYPE], |args| boolean(version(&args).is_ok())),
        ("matches", vec![STRING_TYPE, STRING_TYPE], matches),
    ];
    for (name, args, function) in global {
        environment.add_overload(name, &format!("{name}_{}", args.len()), args, function)?;
    }
    for (name, target, args, function) in methods() {
        let id = format!("{}.{name}", target.name());
        environment.add_member_overload(name, &id, target, args, function)?;
    }
    Ok(())
}

/// Each with the type that it is called on, and those of its arguments.
fn methods() -> [(&'static str, Type, Vec<Type>, Function); 19] {
    let (quantity, version) = (|| CelQuantity::cel_type().to_owned(), || CelVersion::cel_type().to_owned());
    [
        ("compareTo", quantity(), vec![quantity()], |args| integer(order(&args)? as i64)),
        ("isGreaterThan", quantity(), vec![quantity()], |args| boolean(order(&args)?.is_gt())),
        ("isLessThan", quantity(), vec![quantity()], |args| boolean(order(&args)?.is_lt())),
        ("add", quantity(), vec![DYN_TYPE], |args| sum(amount(&args, 0)?.checked_add(amount(&args, 1)?))),
        ("sub", quantity(), vec![DYN_TYPE], |args| sum(amount(&args, 0)?.checked_sub(amount(&args, 1)?))),
        ("sign", quantity(), vec![], |args| integer(amount(&args, 0)?.signum())),
        ("isInteger", quantity(), vec![], |args| boolean(whole(&args).is_ok())),
        ("asInteger", quantity(), vec![], |args| integer(whole(&args)?)),
        ("asApproximateFloat", quantity(), vec![], |args| {
            Ok(CowVal::owned(CelDouble::from(amount(&args, 0)? as f64 / Quantity::ONE.0 as f64)))
        }),
        ("compareTo", version(), vec![version()], |args| integer(order(&args)? as i64)),
        ("isGreaterThan", version(), vec![version()], |args| boolean(order(&args)?.is_gt())),
        ("isLessThan", version(), vec![version()], |args| boolean(order(&args)?.is_lt())),
        ("major", version(), vec![], |args| integer(arg::<CelVersion>(&args, 0)?.0.major.cast_signed())),
        ("minor", version(), vec![], |args| integer(arg::<CelVersion>(&args, 0)?.0.minor.cast_signed())),
        ("patch", version(), vec![], |args| integer(arg::<CelVersion>(&args, 0)?.0.patch.cast_signed())),
        ("matches", STRING_TYPE, vec![STRING_TYPE], matches),
        ("find", STRING_TYPE, vec![STRING_TYPE], |args| {
            let found = pattern(&args)?.find(text(&args, 0)?).map_or("", |found| found.as_str());
            Ok(CowVal::owned(CelString::from(found.to_owned())))
        }),
        ("indexOf", LIST_TYPE, vec![DYN_TYPE], |args| integer(positions(&args)?.first().copied().unwrap_or(-1))),
        ("lastIndexOf", LIST_TYPE, vec![DYN_TYPE], |args| integer(positions(&args)?.pop().unwrap_or(-1))),
    ]
}

fn boolean<'b, 'v>(value: bool) -> Answer<'b, 'v> {
    Ok(CowVal::owned(CelBool::from(value)))
}

fn integer<'b, 'v>(value: i64) -> Answer<'b, 'v> {
    Ok(CowVal::owned(CelInt::from(value)))
}

/// A sum that Berth's quantities cannot hold is not known, though Kubernetes has no such limit.
fn sum<'b, 'v>(thousandths: Option<i64>) -> Answer<'b, 'v> {
    Ok(CowVal::owned(CelQuantity(Quantity(thousandths.ok_or(ExecutionError::Interrupted)?))))
}

fn arg<'a, 'v, T: FromVal<'a, 'v>>(args: &'a Args<'_, 'v>, index: usize) -> Result<&'a T, ExecutionError> {
    let found = args.get(index).and_then(|value| T::from_val(value.as_ref()));
    found.ok_or_else(|| ExecutionError::function_error("a function", "an argument has the wrong type"))
}

fn text<'a>(args: &'a Args<'_, '_>, index: usize) -> Result<&'a str, ExecutionError> {
    arg::<CelString<'_>>(args, index).map(CelString::inner)
}

/// An argument that is a quantity or an integer, in thousandths.
fn amount(args: &Args<'_, '_>, index: usize) -> Result<i64, ExecutionError> {
    match arg::<CelInt>(args, index) {
        Ok(number) => Ok(Quantity::whole(*number.inner()).0),
        Err(_) => Ok(arg::<CelQuantity>(args, index)?.0.0),
    }
}

fn whole(args: &Args<'_, '_>) -> Result<i64, ExecutionError> {
    let thousandths = amount(args, 0)?;
    if thousandths % Quantity::ONE.0 != 0 {
        return Err(ExecutionError::function_error("asInteger", "the quantity is not a whole number"));
    }
    Ok(thousandths / Quantity::ONE.0)
}

/// Of two versions, or of two quantities.
fn order(args: &Args<'_, '_>) -> Result<Ordering, ExecutionError> {
    match (arg::<CelVersion>(args, 0), arg::<CelVersion>(args, 1)) {
        (Ok(left), Ok(right)) => Ok(left.0.cmp_precedence(&right.0)),
        _ => Ok(amount(args, 0)?.cmp(&amount(args, 1)?)),
    }
}

fn quantity(args: &Args<'_, '_>) -> Result<Quantity, ExecutionError> {
    let refusal = || ExecutionError::function_error("quantity", "its argument is not a quantity such as 40Gi");
    parse_quantity(text(args, 0)?).ok_or_else(refusal)
}

fn parse_quantity(written: &str) -> Option<Quantity> {
    if written.trim() == written { Quantity::parse(written) } else { None }
}

/// A second argument that is true allows a `v` in front, leading zeros, and a missing minor or patch number.
fn version(args: &Args<'_, '_>) -> Result<CelVersion, ExecutionError> {
    let mut written = text(args, 0)?.to_owned();
    if written.len() > MAX_VERSION_BYTES {
        return Err(ExecutionError::Interrupted);
    }
    if arg::<CelBool>(args, 1).is_ok_and(|is_lenient| *is_lenient.inner()) {
        let mut parts: Vec<String> = written.trim_start_matches('v').splitn(3, '.').map(without_zeros).collect();
        parts.resize(3, "0".into());
        written = parts.join(".");
    }
    let version = written.parse().map_err(|error: semver::Error| ExecutionError::function_error("semver", error))?;
    Ok(CelVersion(Arc::new(version)))
}

fn without_zeros(part: &str) -> String {
    let rest = part.trim_start_matches('0');
    let needs_one = rest.len() < part.len() && !rest.starts_with(|c: char| c.is_ascii_digit());
    if needs_one { format!("0{rest}") } else { rest.into() }
}

fn matches<'b, 'v>(args: Args<'b, 'v>) -> Answer<'b, 'v> {
    boolean(pattern(&args)?.is_match(text(&args, 0)?))
}

/// Compiles the second argument, and pays for a search of the first with it.
///
/// Go has patterns that this crate refuses, so a refusal leaves the answer unknown.
fn pattern(args: &Args<'_, '_>) -> Result<Regex, ExecutionError> {
    let (searched, source) = (text(args, 0)?, text(args, 1)?);
    for size in PATTERN_SIZES {
        meter::pay(size / 4 + source.len() * 20 + searched.len() * size / 16)?;
        if let Ok(pattern) = RegexBuilder::new(source).size_limit(size).build() {
            return Ok(pattern);
        }
    }
    Err(ExecutionError::Interrupted)
}

/// Where the second argument stands in the first.
fn positions(args: &Args<'_, '_>) -> Result<Vec<i64>, ExecutionError> {
    let is_wanted = |element: &dyn Val| args.get(1).is_some_and(|wanted| element.equals(wanted.as_ref()));
    let elements = (0..).zip(arg::<CelList<'_>>(args, 0)?.inner());
    Ok(elements.filter(|(_, element)| is_wanted(element.as_ref())).map(|(position, _)| position).collect())
}

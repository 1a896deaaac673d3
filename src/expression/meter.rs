//! Makes an evaluation pay for its time and its memory.
//!
//! The crate counts only the turns of loops, and forty `.map(s, s + s)` in a row take all the memory there is. So the
//! syntax tree is rewritten: each operand passes through a function that charges for its size before it is used.

use std::cell::Cell;

use cel::common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, LiteralValue, operators};
use cel::common::types::{CelBytes, CelInt, CelList, CelMap, CelOptional, CelString, DYN_TYPE, INT_TYPE};
use cel::common::value::{CowVal, Val};
use cel::{DeclarationError, Env, ExecutionError, IdedExpr};

use super::value::Fields;
use crate::work::{Cost, Work};

/// The most that one evaluation may cost. That is about 10 ms, and 8 MiB.
const MAX_STEPS: usize = 1_000_000;
/// The steps for evaluating one node of the tree, and for making or copying one value.
const NODE_STEPS: usize = 20;
const VALUE_STEPS: usize = 8;

/// No source can name these functions.
const COPY: &str = "@copy";
const SQUARE: &str = "@square";
const TIMES: &str = "@times";

/// The functions whose cost or result grows with the product of their operands' sizes.
const QUADRATIC: [&str; 11] = [
    "@sortByAssociatedKeys",
    "distinct",
    "equivalent",
    "format",
    "indexOf",
    "intersects",
    "join",
    "lastIndexOf",
    "replace",
    "sort",
    "split",
];

/// In `sets.contains(a, b)`, `sets` is part of the function's name and no operand.
const NAMESPACES: [&str; 6] = ["ip", "lists", "optional", "sets", "strings", "cel"];

thread_local! {
    /// The steps that the evaluation on this thread has left. The crate's functions take no state.
    static LEFT: Cell<Option<usize>> = const { Cell::new(None) };
}

pub(super) fn declare(environment: &mut Env) -> Result<(), DeclarationError> {
    environment.add_overload(COPY, COPY, vec![DYN_TYPE], |args| pass(args, |value, _| Size::of(value).linear()))?;
    environment.add_overload(SQUARE, SQUARE, vec![DYN_TYPE], |args| pass(args, |value, _| Size::of(value).square()))?;
    environment.add_overload(TIMES, TIMES, vec![DYN_TYPE, INT_TYPE], |args| {
        pass(args, |value, each| turns(value).saturating_mul(each).saturating_add(Size::of(value).linear()))
    })
}

/// Runs an evaluation, and charges `work` what it has cost.
pub(super) fn run<T>(
    cost: Cost,
    work: Work<'_>,
    evaluate: impl FnOnce() -> Result<T, ExecutionError>,
) -> Result<T, ExecutionError> {
    if !work.pay(cost) {
        return Err(ExecutionError::Interrupted);
    }
    let steps = work.steps_left().min(MAX_STEPS);
    LEFT.set(Some(steps));
    let result = evaluate();
    let left = LEFT.take();
    work.charge(Cost::steps(left.map_or(steps + 1, |left| steps - left)));
    // A function may have wrapped the interruption in an error of its own.
    if left.is_some() { result } else { Err(ExecutionError::Interrupted) }
}

pub(super) fn pay(steps: usize) -> Result<(), ExecutionError> {
    LEFT.set(LEFT.get().and_then(|left| left.checked_sub(steps)));
    LEFT.get().map(drop).ok_or(ExecutionError::Interrupted)
}

/// Pays for the first argument, and gives it back. `steps` also gets the second, if there is one.
fn pass<'b, 'v>(
    args: Vec<CowVal<'b, 'v>>,
    steps: fn(&dyn Val, usize) -> usize,
) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let each = args.get(1).map_or(0, |each| turns(each.as_ref()));
    let value = args.into_iter().next().ok_or(ExecutionError::MissingArgumentOrTarget)?;
    pay(steps(value.as_ref(), each))?;
    Ok(value)
}

/// How often a loop over a value runs.
fn turns(value: &dyn Val) -> usize {
    let number = value.downcast_ref::<CelInt>().copied().or_else(|| Some(value.as_sizer()?.size()));
    number.and_then(|number| usize::try_from(*number.inner()).ok()).unwrap_or(0)
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Size {
    values: usize,
    bytes: usize,
}

impl Size {
    pub fn of(value: &dyn Val) -> Self {
        let mut size = Self::default();
        size.add(value);
        size
    }

    fn add(&mut self, value: &dyn Val) {
        self.values += 1;
        if let Some(text) = value.downcast_ref::<CelString<'_>>() {
            self.bytes += text.inner().len();
        } else if let Some(bytes) = value.downcast_ref::<CelBytes<'_>>() {
            self.bytes += bytes.inner().len();
        } else if let Some(list) = value.downcast_ref::<CelList<'_>>() {
            for element in list.inner() {
                self.add(element.as_ref());
            }
        } else if let Some(map) = value.downcast_ref::<CelMap<'_>>() {
            for (key, entry) in map.inner() {
                self.add(key.inner());
                self.add(entry.as_ref());
            }
        } else if let Some(Fields { size, .. }) = value.downcast_ref::<Fields>() {
            self.values += size.values;
            self.bytes += size.bytes;
        } else if let Some(inner) = value.downcast_ref::<CelOptional<'_>>().and_then(CelOptional::inner) {
            self.add(inner);
        }
    }

    fn linear(self) -> usize {
        self.values * VALUE_STEPS + self.bytes / 2
    }

    /// The squares of two sizes add up to more than their product.
    fn square(self) -> usize {
        self.linear().saturating_add((self.values + self.bytes / 4).saturating_pow(2))
    }
}

/// Rewrites a tree. Gives what it costs to evaluate each of its nodes once, and how many levels it had.
pub(super) fn install(tree: &mut IdedExpr) -> (Cost, usize) {
    let mut installer = Installer::default();
    (Cost::BUILD + Cost::steps(installer.visit(tree)), installer.deepest)
}

#[derive(Default)]
struct Installer {
    /// The variables of the loops and bindings around the node that is visited.
    locals: Vec<String>,
    depth: usize,
    deepest: usize,
}

impl Installer {
    /// Gives the steps for the node and all below it, with each loop taken once.
    fn visit(&mut self, node: &mut IdedExpr) -> usize {
        self.depth += 1;
        self.deepest = self.deepest.max(self.depth);
        let below = match &mut node.expr {
            Expr::Literal(LiteralValue::String(text)) => text.inner().len(),
            Expr::Literal(LiteralValue::Bytes(bytes)) => bytes.inner().len(),
            Expr::Ident(name) => name.len() + self.locals.len(),
            Expr::Literal(_) | Expr::Unspecified | Expr::Struct(_) => 0,
            Expr::Select(select) => select.field.len() + self.container(&mut select.operand),
            Expr::List(list) => {
                let each = list.optional_indices.len();
                list.elements.iter_mut().map(|element| each + self.operand(element, COPY)).sum()
            }
            Expr::Map(map) => map.entries.iter_mut().map(|entry| self.entry(&mut entry.expr)).sum(),
            Expr::Call(call) => self.call(call),
            Expr::Comprehension(comprehension) => self.comprehension(comprehension),
        };
        self.depth -= 1;
        NODE_STEPS + below
    }

    fn entry(&mut self, entry: &mut EntryExpr) -> usize {
        match entry {
            EntryExpr::MapEntry(entry) => self.operand(&mut entry.key, COPY) + self.operand(&mut entry.value, COPY),
            // No struct is declared, so its fields are never evaluated.
            EntryExpr::StructField(_) => 0,
        }
    }

    fn call(&mut self, call: &mut CallExpr) -> usize {
        let namespace = match call.target.as_deref().map(|target| &target.expr) {
            Some(Expr::Ident(name)) if !self.locals.contains(name) => NAMESPACES.into_iter().find(|it| it == name),
            _ => None,
        };
        let name = call.func_name.as_str();
        let meter = if QUADRATIC.contains(&name) || namespace == Some("sets") { SQUARE } else { COPY };
        match (name, call.args.as_mut_slice()) {
            // These copy nothing, and the crate knows its own loops by them.
            (operators::LOGICAL_AND | operators::LOGICAL_OR | operators::CONDITIONAL, args) => {
                return args.iter_mut().map(|arg| self.visit(arg)).sum();
            }
            (operators::INDEX, [container, key]) => return self.container(container) + self.operand(key, COPY),
            ("range", [length]) => {
                let steps = self.visit(length);
                wrap(length, TIMES, Some(VALUE_STEPS));
                return steps;
            }
            // The crate's own maps equal no other kind of map.
            (operators::EQUALS | operators::NOT_EQUALS, [left, right]) if matches!(left.expr, Expr::Map(_)) => {
                std::mem::swap(left, right);
            }
            _ => {}
        }
        let target = if namespace.is_some() { None } else { call.target.as_deref_mut() };
        target.into_iter().chain(&mut call.args).map(|operand| self.operand(operand, meter)).sum()
    }

    fn comprehension(&mut self, it: &mut ComprehensionExpr) -> usize {
        let once = self.visit(&mut it.iter_range) + self.operand(&mut it.accu_init, COPY);
        let outer = self.locals.len();
        self.locals.extend([&it.iter_var, &it.accu_var].into_iter().chain(&it.iter_var2).cloned());
        let each = self.visit(&mut it.loop_cond) + self.visit(&mut it.loop_step);
        let result = self.operand(&mut it.result, COPY);
        self.locals.truncate(outer);
        wrap(&mut it.iter_range, TIMES, Some(each));
        once + result
    }

    /// What a key is looked up in. A path into an input is only borrowed.
    fn container(&mut self, node: &mut IdedExpr) -> usize {
        if self.is_path_into_an_input(node) { self.visit(node) } else { self.operand(node, COPY) }
    }

    fn is_path_into_an_input(&self, node: &IdedExpr) -> bool {
        match &node.expr {
            Expr::Ident(name) => !self.locals.contains(name),
            Expr::Select(select) => self.is_path_into_an_input(&select.operand),
            Expr::Call(CallExpr { func_name, args, .. }) if func_name == operators::INDEX => {
                args.first().is_some_and(|container| self.is_path_into_an_input(container))
            }
            _ => false,
        }
    }

    fn operand(&mut self, node: &mut IdedExpr, meter: &str) -> usize {
        let steps = self.visit(node);
        let is_paid_for = match &node.expr {
            // The result of a loop grows in place, by parts that have been paid for.
            Expr::Ident(name) => name.starts_with('@'),
            Expr::Literal(_) | Expr::List(_) | Expr::Map(_) => meter == COPY,
            _ => false,
        };
        if is_paid_for {
            return steps;
        }
        wrap(node, meter, None);
        NODE_STEPS + steps
    }
}

fn wrap(node: &mut IdedExpr, meter: &str, each: Option<usize>) {
    let literal = |steps: usize| IdedExpr { id: 0, expr: Expr::Literal(LiteralValue::Int((steps as i64).into())) };
    let args = [std::mem::take(node)].into_iter().chain(each.map(literal)).collect();
    node.expr = Expr::Call(CallExpr { func_name: meter.into(), target: None, args });
}

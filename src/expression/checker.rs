//! Finds the unknown names and the wrong types in an expression, also in branches that no test would take. The crate
//! has no checker.
//!
//! It also turns each `pod.labels` into one variable of that name, so that only what is read has to be worked out.

use std::mem::take;

use cel::IdedExpr;
use cel::common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, LiteralValue, SelectExpr, operators};

use super::types::Type;
use super::{ENVIRONMENT, Failure, functions};
use crate::text::{Str, did_you_mean, listed, nearest, quoted};

/// What `type(x)` is compared with.
const TYPE_NAMES: [&str; 10] = ["bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"];
const MACROS: [&str; 6] = ["all", "exists", "exists_one", "filter", "has", "map"];
/// The crate cannot list its functions, so a misspelled one is compared with these.
const COMMON_FUNCTIONS: [&str; 10] = [
    "compareTo",
    "contains",
    "endsWith",
    "isGreaterThan",
    "isLessThan",
    "matches",
    "orValue",
    "quantity",
    "size",
    "startsWith",
];

/// A field of a variable that an expression may read.
pub struct Declaration {
    /// Such as `pod.labels`.
    pub name: &'static str,
    pub value_type: Type,
    /// It is called with a key, as in `reach.values('zone')`. Its variable is a map of the answers.
    pub takes_a_key: bool,
    /// What Kubernetes fills in where it is left out. Comparing it with `""` then means comparing it with this.
    pub default: Option<&'static str>,
}

/// Why an expression is refused.
#[derive(Debug)]
pub struct Mistake {
    pub message: String,
    /// The word at fault, by which its line can be found.
    pub word: Option<String>,
}

/// What an expression may read.
#[derive(Clone, Debug, Default)]
pub struct Reads {
    /// The declared names, in the order of its text.
    pub names: Vec<&'static str>,
    /// The keys that it calls one with, where those are written out.
    pub keys: Vec<Str>,
}

type Checked = Result<Type, Mistake>;

pub(super) struct Checker<'a> {
    declarations: &'a [Declaration],
    reads: Reads,
    /// The variables of the loops and bindings around the node that is visited.
    locals: Vec<(String, Type)>,
}

impl Declaration {
    fn variable_and_field(&self) -> (&'static str, &'static str) {
        self.name.split_once('.').unwrap_or_default()
    }
}

impl Mistake {
    pub(super) fn new(message: String) -> Self {
        Self { message, word: None }
    }

    fn at(word: &str, message: String) -> Self {
        Self { message, word: Some(word.into()) }
    }

    /// Unlike elsewhere, the nearest field is named even if it is not close: there are few, and all are listed.
    fn unknown_field(holder: &str, field: &str, fields: &[&str]) -> Self {
        let meant = nearest(field, fields.iter().copied()).unwrap_or_default();
        let (field_name, meant, all) = (quoted(field), quoted(meant), fields.join(", "));
        Self::at(field, format!("{holder} has no field {field_name}; the nearest is {meant}. It has: {all}"))
    }
}

impl From<Failure> for Mistake {
    fn from(failure: Failure) -> Self {
        Self::new(match failure {
            Failure::Error(cause) => cause,
            Failure::Unknown(cause) => format!("it {cause}"),
        })
    }
}

impl<'a> Checker<'a> {
    pub fn check(tree: &mut IdedExpr, declarations: &'a [Declaration]) -> Result<Reads, Mistake> {
        let mut checker = Self { declarations, reads: Reads::default(), locals: Vec::new() };
        let result = checker.visit(tree)?;
        if !result.may_be(&Type::Bool) {
            return Err(Mistake::new(format!("it gives {result}, and must give true or false")));
        }
        Ok(checker.reads)
    }

    fn visit(&mut self, node: &mut IdedExpr) -> Checked {
        if let Some(found) = self.replace_declared_name(node)? {
            return Ok(found);
        }
        match &mut node.expr {
            Expr::Literal(LiteralValue::Boolean(_)) => Ok(Type::Bool),
            Expr::Literal(LiteralValue::Int(_)) => Ok(Type::Int),
            Expr::Literal(LiteralValue::String(_)) => Ok(Type::Text),
            Expr::Literal(_) => Ok(Type::Any),
            Expr::Ident(name) => self.name(name),
            Expr::Select(select) => {
                let found = field_of(self.visit(&mut select.operand)?, &select.field)?;
                Ok(if select.test { Type::Bool } else { found })
            }
            Expr::List(list) => {
                let elements = self.visit_all(&mut list.elements)?;
                Ok(Type::list_of(elements.into_iter().fold(Type::Nothing, Type::or)))
            }
            Expr::Map(map) => {
                for entry in &mut map.entries {
                    if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                        self.visit(&mut entry.key)?;
                        self.visit(&mut entry.value)?;
                    }
                }
                Ok(Type::Any)
            }
            Expr::Call(call) => self.call(call),
            Expr::Comprehension(comprehension) => self.comprehension(comprehension),
            Expr::Struct(message) => Err(Mistake::new(format!("there is no type {}", quoted(&message.type_name)))),
            Expr::Unspecified => Err(Mistake::new("a part of it is empty".into())),
        }
    }

    fn visit_all(&mut self, nodes: &mut [IdedExpr]) -> Result<Vec<Type>, Mistake> {
        nodes.iter_mut().map(|node| self.visit(node)).collect()
    }

    fn local(&self, name: &str) -> Option<&Type> {
        self.locals.iter().rfind(|(local, _)| local == name).map(|(_, its_type)| its_type)
    }

    fn fields_of(&self, variable: &str) -> Vec<&'static str> {
        let all = self.declarations.iter().map(Declaration::variable_and_field);
        all.filter(|(own, _)| *own == variable).map(|(_, field)| field).collect()
    }

    /// The declaration that `holder.field` means; `None` if `holder` is not one of the declared variables.
    fn read(&mut self, holder: &IdedExpr, field: &str) -> Result<Option<&'a Declaration>, Mistake> {
        let Expr::Ident(variable) = &holder.expr else { return Ok(None) };
        let fields = self.fields_of(variable);
        if fields.is_empty() || self.local(variable).is_some() {
            return Ok(None);
        }
        let is_it = |declaration: &&Declaration| declaration.variable_and_field() == (variable, field);
        let Some(declaration) = self.declarations.iter().find(is_it) else {
            return Err(Mistake::unknown_field(&quoted(variable), field, &fields));
        };
        if !self.reads.names.contains(&declaration.name) {
            self.reads.names.push(declaration.name);
        }
        Ok(Some(declaration))
    }

    /// For `pod.labels`, `has(pod.labels)` and `reach.values(key)`. Any other node is left as it is.
    fn replace_declared_name(&mut self, node: &mut IdedExpr) -> Result<Option<Type>, Mistake> {
        let (holder, field, args, is_a_test) = match &mut node.expr {
            Expr::Select(SelectExpr { operand, field, test }) => (operand, field, None, *test),
            Expr::Call(CallExpr { target: Some(target), func_name, args }) => (target, func_name, Some(args), false),
            _ => return Ok(None),
        };
        let Some(Declaration { name, value_type, takes_a_key, .. }) = self.read(holder, field)? else {
            return Ok(None);
        };
        let variable = node_of(Expr::Ident((*name).into()));
        *node = match (args.map(Vec::as_mut_slice), takes_a_key) {
            (None, false) if is_a_test => is_set(variable, value_type),
            (None, false) => variable,
            (Some([key]), true) => {
                let key_type = self.visit(key)?;
                if !key_type.may_be(&Type::Text) {
                    return Err(wrong_types(name, &[key_type]));
                }
                self.reads.keys.extend(text_of(key).map(Str::from));
                call_of(operators::INDEX, vec![variable, take(key)])
            }
            (_, true) => return Err(Mistake::at(field, format!("`{name}` takes one string, as in `{name}('KEY')`"))),
            (Some(_), false) => return Err(Mistake::at(field, format!("`{name}` is a field; leave out the `()`"))),
        };
        Ok(Some(if is_a_test { Type::Bool } else { value_type.clone() }))
    }

    fn name(&self, name: &str) -> Checked {
        if let Some(local) = self.local(name) {
            return Ok(local.clone());
        }
        if TYPE_NAMES.contains(&name) {
            return Ok(Type::Any);
        }
        let mut variables: Vec<&str> = self.declarations.iter().map(|it| it.variable_and_field().0).collect();
        variables.dedup();
        let unknown = format!("unknown name {}", quoted(name));
        let as_a_field = self.declarations.iter().find(|declaration| declaration.variable_and_field().1 == name);
        let locals = self.locals.iter().map(|(local, _)| local.as_str()).filter(|local| !local.starts_with('@'));
        let suggestion = did_you_mean(name, variables.iter().copied().chain(locals));
        let message = match (self.fields_of(name).first(), as_a_field) {
            (Some(field), _) => format!("`{name}` must be followed by `.` and a field, as in `{name}.{field}`"),
            (None, Some(declaration)) => format!("{unknown}; did you mean `{}`?", declaration.name),
            (None, None) if suggestion.is_empty() => {
                format!("{unknown}; there are {}", listed(variables.iter().map(quoted)))
            }
            (None, None) => unknown + &suggestion,
        };
        Err(Mistake::at(name, message))
    }

    fn call(&mut self, call: &mut CallExpr) -> Checked {
        // In `sets.contains(a, b)`, `sets` is part of the function's name.
        if let Some(Expr::Ident(namespace)) = call.target.as_deref().map(|target| &target.expr) {
            let name = format!("{namespace}.{}", call.func_name);
            if self.local(namespace).is_none() && ENVIRONMENT.function(&name).is_some() {
                return result_of(&name, false, &self.visit_all(&mut call.args)?);
            }
        }
        let target = call.target.as_deref_mut().map(|target| self.visit(target)).transpose()?;
        // A misspelled macro is read as a call, whose first argument would be reported as an unknown name.
        let is_an_operator = call.func_name.contains('@') || call.func_name.ends_with(['_', ']']);
        if !is_an_operator && ENVIRONMENT.function(&call.func_name).is_none() {
            return Err(unknown_function(&call.func_name));
        }
        let types: Vec<Type> = target.into_iter().chain(self.visit_all(&mut call.args)?).collect();
        if is_an_operator {
            return self.operator(call, &types);
        }
        functions::check_literals(call).map_err(|cause| Mistake::at(&call.func_name, cause))?;
        result_of(&call.func_name, call.target.is_some(), &types)
    }

    fn operator(&self, call: &mut CallExpr, types: &[Type]) -> Checked {
        use operators::{
            ADD, CONDITIONAL, DIVIDE, EQUALS, GREATER, GREATER_EQUALS, IN, INDEX, LESS, LESS_EQUALS, LOGICAL_AND,
            LOGICAL_NOT, LOGICAL_OR, MODULO, MULTIPLY, NOT_EQUALS, OPT_SELECT, SUBSTRACT,
        };
        let name = call.func_name.clone();
        let key = call.args.get(1).and_then(text_of).map(str::to_owned);
        let result = match (name.as_str(), types) {
            (LOGICAL_AND | LOGICAL_OR | LOGICAL_NOT, _) => {
                types.iter().all(|operand| operand.may_be(&Type::Bool)).then_some(Type::Bool)
            }
            (CONDITIONAL, [test, yes, no]) => test.may_be(&Type::Bool).then(|| yes.clone().or(no.clone())),
            (EQUALS | NOT_EQUALS, [left, right]) => left.may_be(right).then_some(Type::Bool),
            (IN, [wanted, Type::List(element)]) => wanted.may_be(element).then_some(Type::Bool),
            (IN, [wanted, Type::Map(_) | Type::Record(_)]) => wanted.may_be(&Type::Text).then_some(Type::Bool),
            (IN, [_, container]) => container.may_be(&Type::list_of(Type::Any)).then_some(Type::Bool),
            (LESS | LESS_EQUALS | GREATER | GREATER_EQUALS, [Type::Quantity, Type::Quantity]) => {
                call.args = by_compare_to(take(&mut call.args));
                Some(Type::Bool)
            }
            (LESS | LESS_EQUALS | GREATER | GREATER_EQUALS, [left, right]) => {
                let has_an_order = |it: &Type| it.may_be(&Type::Int) || it.may_be(&Type::Text);
                (left.may_be(right) && has_an_order(left) && has_an_order(right)).then_some(Type::Bool)
            }
            (ADD | SUBSTRACT | MULTIPLY | DIVIDE | MODULO, [left, right]) => {
                let are_lists = matches!((left, right), (Type::List(_), Type::List(_)));
                (are_lists || (left.may_be(right) && *left != Type::Quantity)).then(|| left.clone().or(right.clone()))
            }
            (INDEX, [Type::List(element), index]) => index.may_be(&Type::Int).then(|| (**element).clone()),
            (INDEX, [Type::Map(value), key]) => key.may_be(&Type::Text).then(|| (**value).clone()),
            (INDEX, [holder @ Type::Record(_), _]) if let Some(key) = &key => Some(field_of(holder.clone(), key)?),
            (OPT_SELECT, [holder, _]) if let Some(key) = &key => {
                field_of(holder.clone(), key).and(Ok(Some(Type::Any)))?
            }
            _ => Some(Type::Any),
        };
        if matches!(name.as_str(), EQUALS | NOT_EQUALS | IN) {
            self.fill_in_default(&mut call.args);
        }
        result.ok_or_else(|| wrong_types(name.trim_matches(['_', '@']), types))
    }

    /// See [`Declaration::default`].
    fn fill_in_default(&self, operands: &mut [IdedExpr]) {
        let is_an_operand = |name: &str| operands.iter().any(|it| matches!(&it.expr, Expr::Ident(own) if own == name));
        let Some(default) = self.declarations.iter().filter(|it| is_an_operand(it.name)).find_map(|it| it.default)
        else {
            return;
        };
        for operand in operands {
            let values = match &mut operand.expr {
                Expr::List(list) => list.elements.as_mut_slice(),
                _ => std::slice::from_mut(operand),
            };
            for value in values.iter_mut().filter(|value| text_of(value) == Some("")) {
                *value = text(default);
            }
        }
    }

    fn comprehension(&mut self, it: &mut ComprehensionExpr) -> Checked {
        let (first, second) = match self.visit(&mut it.iter_range)? {
            Type::List(element) if it.iter_var2.is_some() => (Type::Int, *element),
            Type::List(element) => (*element, Type::Any),
            Type::Map(value) => (Type::Text, *value),
            Type::Record(_) | Type::Nothing | Type::Any => (Type::Any, Type::Any),
            other => return Err(Mistake::new(format!("a loop needs a list or a map, and gets {other}"))),
        };
        let start = self.visit(&mut it.accu_init)?;
        let outer = self.locals.len();
        self.locals.extend([(it.accu_var.clone(), start.clone()), (it.iter_var.clone(), first)]);
        self.locals.extend(it.iter_var2.clone().map(|name| (name, second)));
        self.visit(&mut it.loop_cond)?;
        let step = self.visit(&mut it.loop_step)?;
        self.locals.truncate(outer);
        self.locals.push((it.accu_var.clone(), start.or(step)));
        let result = self.visit(&mut it.result);
        self.locals.truncate(outer);
        result
    }
}

fn field_of(holder: Type, field: &str) -> Checked {
    match holder {
        Type::Record(fields) => {
            let found = fields.iter().find(|(name, _)| *name == field).map(|(_, its_type)| its_type.clone());
            let names: Vec<&str> = fields.iter().map(|(name, _)| *name).collect();
            found.ok_or_else(|| Mistake::unknown_field("the element", field, &names))
        }
        Type::Map(value) => Ok(*value),
        Type::Nothing | Type::Any => Ok(Type::Any),
        other => Err(Mistake::at(field, format!("{other} has no field {}", quoted(field)))),
    }
}

/// The result of the overloads that take these types. For a method, the first is what it is called on.
fn result_of(name: &str, is_a_method: bool, types: &[Type]) -> Checked {
    let mut result = None;
    for overload in ENVIRONMENT.function(name).into_iter().flat_map(|function| function.overloads()) {
        let takes_them = overload.arg_types().count() == types.len()
            && overload.arg_types().zip(types).all(|(wanted, given)| given.may_be_passed_as(wanted));
        if takes_them && overload.is_member_function() == is_a_method {
            result = Some(result.unwrap_or(Type::Nothing).or(Type::of_declared(overload.result_type())));
        }
    }
    let result = result.ok_or_else(|| Mistake { word: Some(name.into()), ..wrong_types(name, types) })?;
    Ok(if functions::gives_a_quantity(name) { Type::Quantity } else { result })
}

fn wrong_types(name: &str, types: &[Type]) -> Mistake {
    let given = if types.is_empty() { "nothing".into() } else { listed(types) };
    let advice = match types {
        [Type::Quantity, Type::Quantity] => "; use `.add()` or `.sub()`",
        [Type::Quantity, _] | [_, Type::Quantity] => "; write an amount as `quantity('500m')`",
        [Type::List(_) | Type::Map(_), Type::Int] => "; `size()` counts the elements",
        _ => "",
    };
    Mistake::new(format!("{} cannot take {given}{advice}", quoted(name)))
}

fn unknown_function(name: &str) -> Mistake {
    let message = if functions::is_left_out(name) {
        format!("Berth does not have the function {}", quoted(name))
    } else if MACROS.contains(&name) {
        format!("{} has the wrong number of arguments", quoted(name))
    } else {
        format!("unknown function {}{}", quoted(name), did_you_mean(name, MACROS.into_iter().chain(COMMON_FUNCTIONS)))
    };
    Mistake::at(name, message)
}

/// Every declared field has a value, so `has` asks whether that is more than the empty one, as for a protobuf.
fn is_set(variable: IdedExpr, value_type: &Type) -> IdedExpr {
    let operands = match value_type {
        Type::Bool => return variable,
        Type::Text => vec![variable, text("")],
        Type::Int => vec![variable, zero()],
        _ => vec![call_of("size", vec![variable]), zero()],
    };
    call_of(operators::NOT_EQUALS, operands)
}

/// The operands of `a < b` become those of `a.compareTo(b) < 0`, since quantities have no order in Kubernetes' CEL.
fn by_compare_to(mut operands: Vec<IdedExpr>) -> Vec<IdedExpr> {
    let args = operands.split_off(1);
    let target = operands.pop().map(Box::new);
    vec![node_of(Expr::Call(CallExpr { func_name: "compareTo".into(), target, args })), zero()]
}

pub(super) fn text_of(node: &IdedExpr) -> Option<&str> {
    if let Expr::Literal(LiteralValue::String(text)) = &node.expr { Some(text.inner()) } else { None }
}

fn node_of(expr: Expr) -> IdedExpr {
    IdedExpr { id: 0, expr }
}

fn call_of(function: &str, args: Vec<IdedExpr>) -> IdedExpr {
    node_of(Expr::Call(CallExpr { func_name: function.into(), target: None, args }))
}

fn text(value: &str) -> IdedExpr {
    node_of(Expr::Literal(LiteralValue::String(value.to_owned().into())))
}

fn zero() -> IdedExpr {
    node_of(Expr::Literal(LiteralValue::Int(0.into())))
}

//! CEL, with Kubernetes' functions. Only this module knows the `cel` crate.
//!
//! Tenants write these expressions, so parsing and evaluation pay for their time and memory. Past a limit, and for a
//! function that Kubernetes has and Berth has not, the answer is unknown.

mod checker;
mod condition;
mod data;
mod functions;
mod meter;
#[cfg(test)]
mod tests;
mod types;
mod value;

use std::sync::{Arc, LazyLock};
use std::thread;

use cel::common::types::CelBool;
use cel::{Context, Env, ExecutionError, IdedExpr, extensions};
pub use checker::{Declaration, Mistake};
pub use condition::Condition;
pub use data::Data;
use foldhash::HashMap;
use parking_lot::Mutex;
pub use types::Type;
pub use value::{KeysRead, Value};

use crate::text::{clip, quoted};
use crate::work::{Cost, Work};

/// The API server takes no longer selector.
const MAX_BYTES: usize = 10 << 10;
/// Kubernetes allows more, which no one writes by hand.
const MAX_DEPTH: u16 = 40;
/// The parser and the interpreter recurse, in an unoptimised build with up to 100 KiB for each level. So they run on a
/// thread with a stack of this size, but for the evaluation of a tree that has no more than `SHALLOW` levels.
const STACK_BYTES: usize = 64 << 20;
const SHALLOW: usize = if cfg!(debug_assertions) { 10 } else { 32 };
const STARTING_A_THREAD: Cost = Cost::steps(10_000);
const PARSING_A_BYTE: Cost = Cost::steps(400);
/// The cache of programs is emptied once their sources are larger than this.
const MAX_CACHED_BYTES: usize = 64 << 10;
const MAX_ERROR_CHARS: usize = 200;

static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut environment = Env::stdlib();
    if let Err(error) = declare(&mut environment) {
        // What is not declared makes an answer unknown, and the tests use every library.
        tracing::error!(%error, "cannot declare a CEL function");
    }
    Arc::new(environment)
});

/// The pods of a workload all have the same selectors, and parsing one takes a hundred times as long as running it.
static PROGRAMS: LazyLock<Mutex<Cache>> = LazyLock::new(Mutex::default);

#[derive(Default)]
struct Cache {
    programs: HashMap<Box<str>, Result<Program, Failure>>,
    bytes: usize,
}

/// Why an expression gives neither true nor false.
#[derive(Clone, Debug, PartialEq)]
pub enum Failure {
    /// Kubernetes fails on it too, for this cause.
    Error(String),
    /// Berth cannot tell. The text completes "the expression".
    Unknown(String),
}

/// A parsed expression.
#[derive(Clone)]
pub struct Program(Arc<Metered>);

struct Metered {
    tree: IdedExpr,
    /// What one evaluation costs, without its loops and its copies.
    cost: Cost,
    depth: usize,
}

/// What a program makes of its variables.
#[derive(Clone)]
pub struct Evaluation {
    pub result: Result<bool, Failure>,
    /// Variables that agree in these keys give the same result.
    pub keys_read: KeysRead,
}

fn declare(environment: &mut Env) -> Result<(), cel::DeclarationError> {
    environment.add_extension(extensions::bindings)?;
    environment.add_extension(extensions::lists)?;
    environment.add_extension(extensions::network)?;
    environment.add_extension(extensions::sets)?;
    environment.add_extension(extensions::strings)?;
    environment.add_extension(extensions::two_var_comprehensions)?;
    functions::declare(environment)?;
    meter::declare(environment)
}

/// `None` if no thread can be started, or the task panics.
fn on_a_large_stack<T: Send>(task: impl FnOnce() -> T + Send) -> Option<T> {
    let builder = thread::Builder::new().stack_size(STACK_BYTES);
    thread::scope(|scope| builder.spawn_scoped(scope, task).ok()?.join().ok())
}

fn parse(source: &str) -> Result<IdedExpr, Failure> {
    let parser = ENVIRONMENT.parser().max_recursion_depth(MAX_DEPTH).error_recovery_limit(1);
    parser.parse(source).map_err(|refusal| {
        // The crate has no type for this error.
        if refusal.errors.iter().any(|error| error.msg.to_lowercase().contains("recursion")) {
            return Failure::Unknown(format!("is nested more than {MAX_DEPTH} levels deep"));
        }
        let cause = refusal.errors.first().map_or("", |error| &error.msg);
        Failure::Error(format!("it does not parse: {}", clip(cause, MAX_ERROR_CHARS)))
    })
}

impl Failure {
    fn too_costly() -> Self {
        Self::Unknown("costs more than Berth spends on one".into())
    }

    fn of(error: ExecutionError) -> Self {
        match error {
            ExecutionError::Interrupted => Self::too_costly(),
            ExecutionError::UndeclaredReference(name) if functions::is_left_out(&name) => {
                Self::Unknown(format!("uses {}, which Berth does not have", quoted(name)))
            }
            ExecutionError::NoSuchKey(key) => Self::Error(format!("no such key: {}", clip(&key, MAX_ERROR_CHARS))),
            error => Self::Error(clip(&error.to_string(), MAX_ERROR_CHARS).into()),
        }
    }
}

impl Program {
    /// It pays whether or not the program is in the cache, so that verdicts are repeatable.
    pub fn compile(source: &str, work: Work<'_>) -> Result<Self, Failure> {
        if source.len() > MAX_BYTES {
            return Err(Failure::Error("it is longer than 10 KiB".into()));
        }
        if !work.pay(STARTING_A_THREAD + PARSING_A_BYTE * source.len()) {
            return Err(Failure::too_costly());
        }
        if let Some(known) = PROGRAMS.lock().programs.get(source) {
            return known.clone();
        }
        let program = on_a_large_stack(|| parse(source).map(Self::metered)).ok_or_else(Failure::too_costly)?;
        let mut cache = PROGRAMS.lock();
        if cache.bytes > MAX_CACHED_BYTES {
            *cache = Cache::default();
        }
        cache.bytes += source.len();
        cache.programs.insert(source.into(), program.clone());
        program
    }

    fn metered(mut tree: IdedExpr) -> Self {
        let (cost, depth) = meter::install(&mut tree);
        Self(Arc::new(Metered { tree, cost, depth }))
    }

    pub fn evaluate(&self, variables: Vec<(&str, Value)>, work: Work<'_>) -> Evaluation {
        if self.0.depth <= SHALLOW {
            return self.evaluate_here(variables, work);
        }
        let evaluation = work.pay(STARTING_A_THREAD).then(|| on_a_large_stack(|| self.evaluate_here(variables, work)));
        evaluation.flatten().unwrap_or(Evaluation { result: Err(Failure::too_costly()), keys_read: None })
    }

    fn evaluate_here(&self, variables: Vec<(&str, Value)>, work: Work<'_>) -> Evaluation {
        let mut context = Context::with_env(ENVIRONMENT.clone());
        for (name, value) in variables {
            context.add_variable_as_val(name, value.0);
        }
        let run = || match cel::Value::resolve_val(&self.0.tree, &context)?.downcast_ref::<CelBool>() {
            Some(answer) => Ok(*answer.inner()),
            None => Err(ExecutionError::function_error("the expression", "its result is not true or false")),
        };
        let (result, keys_read) = value::noting_keys(|| meter::run(self.0.cost, work, run));
        Evaluation { result: result.map_err(Failure::of), keys_read }
    }
}

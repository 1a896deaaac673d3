mod engine;
mod model;
mod mutations;
mod placement;
mod policy;
mod rules;
mod syntax;
mod text;

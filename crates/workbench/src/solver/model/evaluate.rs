//! Cedar's evaluator over symbolic values. Errors are kept beside the value, since the gateway denies on them.

use std::cell::RefCell;

use smol_str::ToSmolStr;
use toolgate_core::cedar::{BinaryOp, Expr, ExprKind, Literal, UnaryOp, Var};

use super::Modelled;
use super::entities::ModelEntities;
use super::value::{Symbolic, SymbolicUid, some};
use crate::solver::formula::{self, all, any, at_most, no, not, yes};

/// Evaluates Cedar expressions over symbolic values, for one principal, action and resource.
pub(crate) struct SymbolicEvaluator<'a> {
    pub store: &'a ModelEntities<'a>,
    pub principal: &'a SymbolicUid,
    pub action: &'a SymbolicUid,
    pub resource: &'a SymbolicUid,
    pub context: &'a Symbolic,
    /// Terms that could overflow. An answer counts only once the solver has shown that they cannot.
    pub unchecked: &'a RefCell<Vec<Expr>>,
}

/// The symbolic value of an expression, and the condition under which its evaluation fails.
pub(crate) struct Evaluated {
    pub value: Symbolic,
    pub fails: Expr,
}

impl From<Symbolic> for Evaluated {
    fn from(value: Symbolic) -> Self {
        Self { value, fails: no() }
    }
}

impl From<Expr> for Evaluated {
    fn from(term: Expr) -> Self {
        Symbolic::Term(term).into()
    }
}

impl SymbolicEvaluator<'_> {
    /// Whether it is true, and whether it fails.
    pub(crate) fn condition(&self, expression: &Expr) -> Modelled<(Expr, Expr)> {
        let Evaluated { value, fails } = self.evaluate(expression)?;
        Ok((value.truth()?, fails))
    }

    fn evaluate(&self, expression: &Expr) -> Modelled<Evaluated> {
        match expression.expr_kind() {
            ExprKind::Lit(Literal::EntityUID(uid)) => Ok(Symbolic::Entity(SymbolicUid::of(uid)).into()),
            ExprKind::Lit(_) => Ok(expression.clone().into()),
            ExprKind::Var(Var::Principal) => Ok(Symbolic::Entity(self.principal.clone()).into()),
            ExprKind::Var(Var::Action) => Ok(Symbolic::Entity(self.action.clone()).into()),
            ExprKind::Var(Var::Resource) => Ok(Symbolic::Entity(self.resource.clone()).into()),
            ExprKind::Var(Var::Context) => Ok(self.context.clone().into()),
            ExprKind::And { left, right } => self.branch(left, right, &no()),
            ExprKind::Or { left, right } => self.branch(left, &yes(), right),
            ExprKind::If { test_expr, then_expr, else_expr } => self.branch(test_expr, then_expr, else_expr),
            ExprKind::UnaryApp { op, arg } => self.apply(&[arg], |operands| match (op, operands) {
                (UnaryOp::Not, [value]) => Ok(not(value.term()?).into()),
                (UnaryOp::IsEmpty, [set]) => Ok(set.is_empty()?.into()),
                (UnaryOp::Neg, [value]) => Ok(self.arithmetic(BinaryOp::Sub, Expr::val(0), value.term()?)),
                _ => Err(unexpected(expression)),
            }),
            ExprKind::BinaryApp { op, arg1, arg2 } => self.apply(&[arg1, arg2], |operands| match operands {
                [first, second] => self.binary(*op, first, second),
                _ => Err(unexpected(expression)),
            }),
            ExprKind::GetAttr { expr, attr } => self.unary(expr, |object| {
                let (is_there, value) = self.attribute(object, attr)?;
                Ok(Evaluated { value, fails: not(is_there) })
            }),
            ExprKind::HasAttr { expr, attr } => self.unary(expr, |object| Ok(self.has(object, &[attr])?.into())),
            ExprKind::ExtHasAttr { expr, attrs } => {
                let names: Vec<_> = attrs.iter().map(|name| name.as_str()).collect();
                self.unary(expr, |object| Ok(self.has(object, &names)?.into()))
            }
            ExprKind::Like { expr, pattern } => {
                self.unary(expr, |text| Ok(formula::like(&text.term()?, pattern.clone()).into()))
            }
            ExprKind::Is { expr, entity_type } => {
                self.unary(expr, |value| Ok(Expr::val(entity(value)?.type_name == entity_type.to_smolstr()).into()))
            }
            ExprKind::ExtensionFunctionApp { fn_name, args } => {
                self.apply(&args.iter().collect::<Vec<_>>(), |operands| {
                    let terms = operands.iter().map(|operand| operand.term()).collect::<Modelled<_>>()?;
                    let term = Expr::call_extension_fn(fn_name.clone(), terms);
                    if matches!(fn_name.to_smolstr().as_str(), "offset" | "durationSince" | "toDate") {
                        self.unchecked.borrow_mut().push(term.clone());
                    }
                    Ok(term.into())
                })
            }
            ExprKind::Set(items) => {
                let (items, fails) = self.each(items.iter())?;
                Ok(Evaluated { value: Symbolic::List(items), fails })
            }
            ExprKind::Record(members) => {
                let (values, fails) = self.each(members.values())?;
                Ok(Evaluated { value: Symbolic::record(members.keys().cloned().zip(values)), fails })
            }
            _ => Err(unexpected(expression)),
        }
    }

    /// A branch that is never taken is not looked at: the validator has not checked its types either.
    fn branch(&self, test: &Expr, then: &Expr, otherwise: &Expr) -> Modelled<Evaluated> {
        let (holds, test_fails) = self.condition(test)?;
        let (mut cases, mut fails) = (Vec::new(), vec![test_fails]);
        for (condition, branch) in [(holds.clone(), then), (not(holds), otherwise)] {
            if !formula::is(&condition, false) {
                let outcome = self.evaluate(branch)?;
                fails.push(all([condition.clone(), outcome.fails]));
                cases.push((condition, outcome.value));
            }
        }
        let value = match cases.as_slice() {
            // As `a || b` and not `a || (!a && b)`, which would double in size at each step of a long chain.
            [(holds, Symbolic::Term(then)), (_, otherwise)] if formula::is(then, true) => {
                Symbolic::Term(any([holds.clone(), otherwise.truth()?]))
            }
            _ => Symbolic::Cases(cases),
        };
        Ok(Evaluated { value, fails: any(fails) })
    }

    fn each<'e>(&self, expressions: impl Iterator<Item = &'e Expr>) -> Modelled<(Vec<Symbolic>, Expr)> {
        let outcomes = expressions.map(|expression| self.evaluate(expression)).collect::<Modelled<Vec<_>>>()?;
        let (values, fails): (_, Vec<_>) = outcomes.into_iter().map(|outcome| (outcome.value, outcome.fails)).unzip();
        Ok((values, any(fails)))
    }

    fn unary(&self, operand: &Expr, operation: impl Fn(&Symbolic) -> Modelled<Evaluated>) -> Modelled<Evaluated> {
        self.apply(&[operand], |operands| operation(operands.first().ok_or_else(|| unexpected(operand))?))
    }

    /// Evaluates the operands, and applies the operation to each combination of their cases.
    fn apply(
        &self,
        operands: &[&Expr],
        operation: impl Fn(&[&Symbolic]) -> Modelled<Evaluated>,
    ) -> Modelled<Evaluated> {
        const MAX_CASES: usize = 20_000;
        let (values, operand_fails) = self.each(operands.iter().copied())?;
        let mut combinations = vec![(yes(), Vec::new())];
        for value in &values {
            let cases = value.cases();
            if combinations.len().saturating_mul(cases.len()) > MAX_CASES {
                return Err(format!("one of its comparisons has more than {MAX_CASES} cases"));
            }
            let extended = combinations.iter().flat_map(|(outer, chosen)| {
                cases
                    .iter()
                    .map(|(inner, value)| (all([outer.clone(), inner.clone()]), [&chosen[..], &[*value]].concat()))
            });
            combinations = extended.filter(|(condition, _)| !formula::is(condition, false)).collect();
        }
        let (mut cases, mut fails) = (Vec::new(), vec![operand_fails]);
        for (condition, chosen) in combinations {
            let outcome = operation(&chosen)?;
            fails.push(all([condition.clone(), outcome.fails]));
            cases.push((condition, outcome.value));
        }
        Ok(Evaluated { value: Symbolic::Cases(cases), fails: any(fails) })
    }

    fn binary(&self, operator: BinaryOp, first: &Symbolic, second: &Symbolic) -> Modelled<Evaluated> {
        let truth = match operator {
            BinaryOp::Eq => first.equals(second)?,
            BinaryOp::LessEq => at_most(&first.term()?, &second.term()?),
            BinaryOp::Less => not(at_most(&second.term()?, &first.term()?)),
            BinaryOp::Contains => first.contains(second)?,
            BinaryOp::ContainsAll => first.contains_all(second)?,
            BinaryOp::ContainsAny => first.contains_any(second)?,
            BinaryOp::In => {
                let is_in = |holder: &Symbolic| self.store.is_in(entity(first)?, entity(holder)?);
                match second {
                    Symbolic::List(holders) => some(holders, |holder| holder.satisfies(is_in))?,
                    holder => is_in(holder)?,
                }
            }
            BinaryOp::HasTag => self.store.tag(entity(first)?, &second.term()?)?.0,
            BinaryOp::GetTag => {
                let (is_there, value) = self.store.tag(entity(first)?, &second.term()?)?;
                return Ok(Evaluated { value, fails: not(is_there) });
            }
            BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul => {
                return Ok(self.arithmetic(operator, first.term()?, second.term()?));
            }
        };
        Ok(truth.into())
    }

    /// The overflow is spelled out, and the term is zero there, so that the formula itself never fails.
    fn arithmetic(&self, operator: BinaryOp, first: Expr, second: Expr) -> Evaluated {
        let (least, most) = (Expr::val(i64::MIN), Expr::val(i64::MAX));
        let is_negative = not(at_most(&Expr::val(0), &second));
        let constant = |factor, other| Some((other, formula::long(factor)?));
        let factor = constant(&second, &first).or(constant(&first, &second));
        let fits = match (operator, factor) {
            (BinaryOp::Add, _) => Expr::ite(
                is_negative,
                at_most(&Expr::sub(least, second.clone()), &first),
                at_most(&first, &Expr::sub(most, second.clone())),
            ),
            (BinaryOp::Sub, _) => Expr::ite(
                is_negative,
                at_most(&first, &Expr::add(most, second.clone())),
                at_most(&Expr::add(least, second.clone()), &first),
            ),
            (_, Some((_, 0))) => yes(),
            (_, Some((other, factor))) => {
                let (low, high) = (i64::MIN.saturating_div(factor), i64::MAX / factor);
                formula::between(other, low.min(high), low.max(high))
            }
            (_, None) => {
                self.unchecked.borrow_mut().push(Expr::mul(first.clone(), second.clone()));
                yes()
            }
        };
        let value = Expr::ite(fits.clone(), Expr::binary_app(operator, first, second), Expr::val(0));
        Evaluated { value: Symbolic::Term(value), fails: not(fits) }
    }

    fn attribute(&self, object: &Symbolic, name: &str) -> Modelled<(Expr, Symbolic)> {
        match object {
            Symbolic::Record(members) => Ok(members.get(name).cloned().unwrap_or((no(), Symbolic::Cases(Vec::new())))),
            _ => self.store.attribute(entity(object)?, name),
        }
    }

    fn has(&self, object: &Symbolic, names: &[&str]) -> Modelled<Expr> {
        let Some((name, rest)) = names.split_first() else { return Ok(yes()) };
        object.satisfies(|object| {
            let (is_there, value) = self.attribute(object, name)?;
            Ok(all([is_there, self.has(&value, rest)?]))
        })
    }
}

fn entity(value: &Symbolic) -> Modelled<&SymbolicUid> {
    match value {
        Symbolic::Entity(reference) => Ok(reference),
        _ => Err("it uses a value as an entity that is none".to_owned()),
    }
}

fn unexpected(expression: &Expr) -> String {
    format!("`{expression}` is not an expression that the solver knows")
}

(* ε outside the root, against ε or ε² inside it (R5). *)
From Coq Require Import Reals Lra Psatz.
From Rmsproof Require Import Generated.
Open Scope R_scope.

Definition outside r eps := sqrt r + eps.
Definition inside r eps := sqrt (r + eps).

Theorem denominators rho eps lr g x past :
  let r := rmsprop_accumulator rho eps lr g x past in
  let G := adagrad_accumulator eps lr g x past in
  rmsprop_step rho eps lr g x past = lr * g / outside r eps /\
  adagrad_step eps lr g x past = lr * g / outside G eps /\
  rmsprop_inside_step rho eps lr g x past = lr * g / inside r eps /\
  rmsprop_squared_step rho eps lr g x past = lr * g / inside r (eps * eps).
Proof. repeat split. Qed.

(* Replaces √v by a number that is not negative, and whose square is v. *)
Ltac name_root v := generalize (sqrt_pos v), (sqrt_sqrt v ltac:(nra)); generalize (sqrt v).

Theorem eps_crossing r eps : 0 <= r -> 0 < eps ->
  (outside r eps < inside r eps <-> 2 * sqrt r + eps < 1) /\
  (outside r eps = inside r eps <-> 2 * sqrt r + eps = 1).
Proof.
  intros. unfold outside, inside. name_root (r + eps). name_root r. intros a ? ? b ? ?.
  assert ((a + eps - b) * (a + eps + b) = eps * (2 * a + eps - 1)) by lra.
  split; split; intro; nra.
Qed.

Theorem eps_no_translation eps other : 0 < eps -> 0 <= other ->
  outside 0 eps <> inside 0 other \/ outside 1 eps <> inside 1 other.
Proof.
  intros. unfold outside, inside. rewrite sqrt_0, sqrt_1.
  name_root (0 + other). name_root (1 + other). intros b ? ? a ? ?.
  destruct (Req_dec (0 + eps) a); [right; nra|now left].
Qed.

Theorem eps_sandwich r eps : 0 <= r -> 0 < eps ->
  inside r (eps * eps) <= outside r eps <= sqrt 2 * inside r (eps * eps).
Proof.
  intros. unfold outside, inside. rewrite <- sqrt_mult by nra.
  name_root (2 * (r + eps * eps)). name_root (r + eps * eps). name_root r. intros a ? ? b ? ? c ? ?.
  pose proof (pow2_ge_0 (a - eps)). split; apply Rsqr_incr_0_var; unfold Rsqr; nra.
Qed.

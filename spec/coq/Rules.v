(* RMSProp and AdaGrad: the table of SPEC.md, closed forms and limits (R1 to R4, R10). *)
From Coq Require Import Reals Lra Lia Psatz.
From Rmsproof Require Import Generated Trajectory.
Open Scope R_scope.

Definition rmsprop rho eps :=
  Build_rule (rmsprop_first_accumulator rho eps) (rmsprop_accumulator rho eps) (rmsprop_step rho eps).
Definition adagrad eps :=
  Build_rule (adagrad_first_accumulator eps) (adagrad_accumulator eps) (adagrad_step eps).

(* f 1 + … + f t *)
Fixpoint total (f : nat -> R) (t : nat) : R := match t with O => 0 | S k => total f k + f t end.

Lemma total_scales c f h t : (forall k, (k <= t)%nat -> f k = c * h k) -> total f t = c * total h t.
Proof.
  induction t as [|t IH]; intro same; simpl; [ring|].
  rewrite IH, same; [ring|lia|]. intros; apply same; lia.
Qed.

Lemma step_of p x1 lr g t :
  step p x1 lr g (S t) = descend p (lr (S t)) (g (S t)) (fst (after p x1 lr g t)) (r p x1 lr g t).
Proof. unfold step, r. simpl. rewrite Nat.sub_0_r. ring. Qed.

Lemma root_of_scaled c w : 0 <= w -> sqrt (c ^ 2 * w) = Rabs c * sqrt w.
Proof. intro. rewrite sqrt_mult, <- Rsqr_pow2, sqrt_Rsqr_abs; nra. Qed.

Section AnyInputs.
  Variables (rho eps x1 : R) (lr g : nat -> R).
  Let r_ := r (rmsprop rho eps) x1 lr g.
  Let G := r (adagrad eps) x1 lr g.

  Theorem rmsprop_rule t :
    r_ 0 = 0 /\ r_ (S t) = rho * r_ t + (1 - rho) * g (S t) ^ 2 /\
    step (rmsprop rho eps) x1 lr g (S t) = lr (S t) * g (S t) / (sqrt (r_ (S t)) + eps).
  Proof.
    rewrite step_of. repeat split. unfold r_, r; simpl; unfold rmsprop_accumulator; ring.
  Qed.

  Theorem adagrad_rule t :
    G 0 = 0 /\ G (S t) = G t + g (S t) ^ 2 /\
    step (adagrad eps) x1 lr g (S t) = lr (S t) * g (S t) / (sqrt (G (S t)) + eps).
  Proof.
    rewrite step_of. repeat split. unfold G, r; simpl; unfold adagrad_accumulator; ring.
  Qed.

  Theorem rmsprop_nonnegative t : 0 <= rho < 1 -> 0 <= r_ t.
  Proof.
    intro. induction t as [|t IH]; [destruct (rmsprop_rule 0); lra|].
    destruct (rmsprop_rule t) as (_ & -> & _). pose proof (pow2_ge_0 (g (S t))). nra.
  Qed.

  Theorem adagrad_nonnegative t : 0 <= G t.
  Proof.
    induction t as [|t IH]; [destruct (adagrad_rule 0); lra|].
    destruct (adagrad_rule t) as (_ & -> & _). nra.
  Qed.

  (* Coq gives 1/0 and the root of a negative number a value. No round relies on that. *)
  Theorem rmsprop_rounds_are_defined t : 0 <= rho < 1 -> 0 < eps ->
    rmsprop_defined rho eps (lr (S t)) (g (S t)) (fst (after (rmsprop rho eps) x1 lr g t)) (r_ t).
  Proof.
    intros. split; [now apply (rmsprop_nonnegative (S t))|].
    apply Rgt_not_eq, Rplus_le_lt_0_compat; [apply sqrt_pos|assumption].
  Qed.

  Theorem adagrad_rounds_are_defined t : 0 < eps ->
    adagrad_defined eps (lr (S t)) (g (S t)) (fst (after (adagrad eps) x1 lr g t)) (G t).
  Proof.
    intros. split; [apply (adagrad_nonnegative (S t))|].
    apply Rgt_not_eq, Rplus_le_lt_0_compat; [apply sqrt_pos|assumption].
  Qed.

  Theorem rmsprop_weights t : r_ t = total (fun k => (1 - rho) * rho ^ (t - k) * g k ^ 2) t.
  Proof.
    induction t as [|t IH]; [apply (rmsprop_rule 0)|].
    destruct (rmsprop_rule t) as (_ & -> & _). cbn [total]. rewrite IH, Nat.sub_diag.
    f_equal; [|ring]. symmetry. apply total_scales. intros.
    rewrite Nat.sub_succ_l; [simpl; ring|lia].
  Qed.

  Theorem adagrad_sum t : G t = total (fun k => g k ^ 2) t.
  Proof.
    induction t as [|t IH]; [apply (adagrad_rule 0)|].
    destruct (adagrad_rule t) as (_ & -> & _). now rewrite IH.
  Qed.
End AnyInputs.

Lemma constant_converges c : Un_cv (fun _ => c) c.
Proof. intros d Hd. exists O. intros. now rewrite R_dist_eq. Qed.

Lemma archimedean v : exists n, v < INR n.
Proof.
  exists (Z.to_nat (up v)). destruct (archimed v) as [above _].
  apply (Rlt_le_trans _ _ _ above). rewrite INR_IZR_INZ. apply IZR_le. lia.
Qed.

Section ConstantGradient.
  Variables (rho eps x1 lr c : R).
  Hypothesis decay : 0 <= rho < 1.
  Let r_ := r (rmsprop rho eps) x1 (fun _ => lr) (fun _ => c).
  Let G := r (adagrad eps) x1 (fun _ => lr) (fun _ => c).
  Let rmsprop_steps := step (rmsprop rho eps) x1 (fun _ => lr) (fun _ => c).
  Let adagrad_steps := step (adagrad eps) x1 (fun _ => lr) (fun _ => c).

  Theorem rmsprop_constant t : r_ t = c ^ 2 * (1 - rho ^ t).
  Proof.
    pose proof (rmsprop_rule rho eps x1 (fun _ => lr) (fun _ => c)) as rule. fold r_ in rule.
    induction t as [|t IH]; [destruct (rule O) as (-> & _)|destruct (rule t) as (_ & -> & _);
      rewrite IH];
      simpl; ring.
  Qed.

  Theorem adagrad_constant t : G t = c ^ 2 * INR t.
  Proof.
    unfold G. rewrite adagrad_sum.
    induction t as [|t IH]; cbn [total]; [simpl|rewrite IH, S_INR]; ring.
  Qed.

  Theorem rmsprop_constant_step t :
    rmsprop_steps (S t) = lr * c / (Rabs c * sqrt (1 - rho ^ S t) + eps).
  Proof.
    unfold rmsprop_steps. destruct (rmsprop_rule rho eps x1 (fun _ => lr) (fun _ => c) t)
      as (_ & _ & ->).
    fold r_. rewrite rmsprop_constant, root_of_scaled; [reflexivity|].
    pose proof (pow_lt_1_compat rho (S t) decay ltac:(lia)). lra.
  Qed.

  Theorem adagrad_constant_step t :
    adagrad_steps (S t) = lr * c / (Rabs c * sqrt (INR (S t)) + eps).
  Proof.
    unfold adagrad_steps. destruct (adagrad_rule eps x1 (fun _ => lr) (fun _ => c) t)
      as (_ & _ & ->).
    fold G. rewrite adagrad_constant, root_of_scaled; [reflexivity|apply pos_INR].
  Qed.

  Theorem rmsprop_rises_to_the_square : Un_growing r_ /\ Un_cv r_ (c ^ 2).
  Proof.
    split.
    - intro t. rewrite !rmsprop_constant. apply Rmult_le_compat_l; [nra|].
      pose proof (pow_le rho t (proj1 decay)). simpl. nra.
    - apply Un_cv_ext with (fun t => c ^ 2 * (1 - rho ^ t)); [intro; now rewrite rmsprop_constant|].
      replace (c ^ 2) with (c ^ 2 * (1 - 0)) at 1 by ring.
      apply CV_mult, CV_minus; try apply constant_converges. intros d Hd.
      destruct (pow_lt_1_zero rho) with d as [N small]; [rewrite Rabs_pos_eq; lra|lra|].
      exists N. intros. unfold R_dist. rewrite Rminus_0_r. auto.
  Qed.

  Hypotheses (nonzero : c <> 0) (epsilon : 0 <= eps).

  Theorem rmsprop_constant_limit : Un_cv rmsprop_steps (lr * c / (Rabs c + eps)).
  Proof.
    set (of_r := fun v => lr * c / (sqrt v + eps)).
    assert (root : sqrt (c ^ 2) = Rabs c) by now rewrite <- Rsqr_pow2, sqrt_Rsqr_abs.
    apply CV_shift with 1%nat, Un_cv_ext with (fun t => of_r (r_ (t + 1))).
    { intro t. rewrite Nat.add_1_r. symmetry.
      apply (rmsprop_rule rho eps x1 (fun _ => lr) (fun _ => c)). }
    rewrite <- root. apply (continuity_seq of_r); [|apply CV_shift', rmsprop_rises_to_the_square].
    pose proof (Rabs_pos_lt c nonzero). unfold of_r. reg; [nra|lra].
  Qed.

  Theorem adagrad_constant_limit : Un_cv adagrad_steps 0.
  Proof.
    set (divisor := fun t => Rabs c * sqrt (INR (S t)) + eps).
    apply CV_shift with 1%nat, Un_cv_ext with (fun t => lr * c * / divisor t).
    { intro t. now rewrite Nat.add_1_r, adagrad_constant_step. }
    rewrite <- (Rmult_0_r (lr * c)). apply CV_mult; [apply constant_converges|].
    apply cv_infty_cv_0. intro M. pose proof (Rabs_pos_lt c nonzero).
    destruct (archimedean ((M / Rabs c) ^ 2)) as [N large]. exists N. intros t late%le_INR.
    pose proof (sqrt_pos (INR (S t))). pose proof (sqrt_sqrt _ (pos_INR (S t))) as square.
    rewrite S_INR in square at 3. assert (M / Rabs c < sqrt (INR (S t))) by nra.
    replace M with (Rabs c * (M / Rabs c)) by (field; lra). unfold divisor. nra.
  Qed.
End ConstantGradient.
